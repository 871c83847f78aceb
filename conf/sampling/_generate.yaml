# The default of `experiment=generate`: plain greedy decoding. With a watermark, and unless a temperature is set,
# it is what the model recommends under `watermarked`.
temperature: ${tracemark.watermarked_sampling:temperature,0.0}
top_k: ${tracemark.watermarked_sampling:top_k,null}
repeat_penalty: ${tracemark.watermarked_sampling:repeat_penalty,0.0}
eos: ${tracemark.watermarked_sampling:eos,allow}
order: ${tracemark.watermarked_sampling:order,confidence}
