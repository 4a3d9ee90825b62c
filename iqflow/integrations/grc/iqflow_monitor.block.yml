id: iqflow_monitor
label: iqflow Monitor
category: '[iqflow]'
flags: [python]

parameters:
- id: model
  label: Model
  dtype: string
  default: air-fast
- id: sample_rate
  label: Sample Rate
  dtype: real
  default: samp_rate
- id: frequency
  label: Centre Frequency
  dtype: real
  default: '0'
- id: gain_db
  label: Gain (dB)
  dtype: real
  default: '0'
- id: signals
  label: Signals at Once
  dtype: int
  default: '0'
  hide: part
- id: length
  label: Samples in a Recording
  dtype: int
  default: '0'
  hide: part

inputs:
- domain: stream
  dtype: complex

outputs:
- domain: stream
  dtype: complex
- domain: message
  id: events
  optional: true

templates:
  imports: from iqflow.integrations import gnuradio_blocks as iqflow_blocks
  make: iqflow_blocks.Monitor(${model}, ${sample_rate}, ${frequency}, ${gain_db}, ${signals}, ${length})

documentation: |-
  Finds and names every signal in a band, with the bit-exact model of the FPGA's spectrum monitor.

  Model is a shipped model's name, a QONNX file or a build folder. Full scale is 1 after the gain. Each event
  is a dictionary on the port events, and a tag iqflow_event on the sample at which it became known.
  For a file, give its length, so that the signals still open at its end come out too.
  Signals at Once is 8, or the build's own, if left at 0.

file_format: 1
