defaults: [gta, _self_]

by: row
