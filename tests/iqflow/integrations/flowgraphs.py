"""Flowgraphs for GNU Radio's own Python. Each prints its result as JSON, on its last line."""

import json
import sys

import numpy as np
import pmt
from gnuradio import blocks, gr, zeromq


def annotated(kind, path):
    """Runs a file through a block. Returns its messages, its tags, and whether every sample was kept."""
    from iqflow.integrations import gnuradio_blocks

    samples = np.fromfile(path, np.complex64)
    if kind == "monitor":
        block, port = gnuradio_blocks.Monitor("air-fast", 2.4e6, length=len(samples)), "events"
    else:
        block, port = gnuradio_blocks.Classifier("default"), "frames"
    graph, sink, store = gr.top_block(), blocks.vector_sink_c(), blocks.message_debug()
    graph.connect(blocks.file_source(gr.sizeof_gr_complex, path), block, sink)
    graph.msg_connect(block, port, store, "store")
    graph.run()
    return {
        "messages": [pmt.to_python(store.get_message(n)) for n in range(store.num_messages())],
        "tags": [(tag.offset, pmt.to_python(tag.value)) for tag in sink.tags()],
        "is_untouched": np.array_equal(np.array(sink.data(), np.complex64), samples),
    }


def sending(kind, path, with_tags):
    """Prints a sink's address, and then sends a file for each line of input."""
    values = (
        True,
        None,
        3,
        2**40,
        0.5,
        1j,
        "word",
        (1, "two"),
        [1, 2],
        {"a": 1, "b": {"c": 2}},
        np.ones(3, np.float32),
    )
    tags = [
        gr.tag_utils.python_to_tag((1000 * number, pmt.intern("note"), pmt.to_pmt(value), pmt.PMT_F))
        for number, value in enumerate(values)
    ]
    make = zeromq.push_sink if kind == "push" else zeromq.pub_sink
    graph, sink = gr.top_block(), make(gr.sizeof_gr_complex, 1, "tcp://127.0.0.1:*", 100, with_tags == "True")
    graph.connect(blocks.vector_source_c(np.fromfile(path, np.complex64), tags=tags), sink)
    print(sink.last_endpoint().rstrip("\0"), flush=True)
    for _ in sys.stdin:
        graph.run()


if __name__ == "__main__":
    print(json.dumps({"annotated": annotated, "sending": sending}[sys.argv[1]](*sys.argv[2:])))
