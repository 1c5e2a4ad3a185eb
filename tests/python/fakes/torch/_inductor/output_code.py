"""Where Inductor decides whether compiled code is replayed from a graph."""


class BoxedBool:
    def __init__(self, value):
        self.value = value

    def __bool__(self):
        return self.value


class CompiledFxGraph:
    def post_compile(self, example_inputs, constants, graph_kwargs):
        self.replays = bool(graph_kwargs["cudagraphs"])
