defaults: [_watermark_paper, _self_]

block: ${oc.select:model.block,${oc.select:model.recommended.dgmark_paper.block,32}}
