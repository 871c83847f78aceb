defaults: [gta, _self_]

by: column
