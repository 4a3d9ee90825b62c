id: iqflow_classifier
label: iqflow Classifier
category: '[iqflow]'
flags: [python]

parameters:
- id: model
  label: Model
  dtype: string
  default: air
- id: unknown
  label: Odds of Unknown
  dtype: real
  default: '0'

inputs:
- domain: stream
  dtype: complex

outputs:
- domain: stream
  dtype: complex
- domain: message
  id: frames
  optional: true

templates:
  imports: from iqflow.integrations import gnuradio_blocks as iqflow_blocks
  make: iqflow_blocks.Classifier(${model}, ${unknown})

documentation: |-
  Names each frame of a stream that is tuned to one signal, with the bit-exact model of the FPGA core.

  Model is a shipped model's name, a QONNX file or a build folder. Each frame's first sample gets the tag
  iqflow_class, and the port frames gets the same dictionary.

file_format: 1
