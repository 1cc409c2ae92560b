"""Float files of many operators, written with LiteRT's own schema."""

import flatbuffers
import numpy as np
from ai_edge_litert import schema_py_generated as schema
from single_operator import Tensor, describe

WINDOW = {"strideW": 1, "strideH": 1, "dilationWFactor": 1, "dilationHFactor": 1}


class Network:
    """A file that is being built. Its tensors go by number, and its images are NHWC."""

    def __init__(self, seed=0):
        self.random, self.model = np.random.default_rng(seed), schema.ModelT()
        self.model.version, self.model.buffers = 3, [schema.BufferT()]
        self.model.subgraphs, self.model.operatorCodes = [], []
        self.main = self.graph = self.subgraph()
        self.initializer = None

    def subgraph(self):
        graph = schema.SubGraphT()
        graph.tensors, graph.operators, graph.inputs, graph.outputs = [], [], [], []
        self.model.subgraphs.append(graph)
        return graph

    def shape(self, tensor):
        return tuple(self.graph.tensors[tensor].shape)

    def add(self, tensor, name=None):
        name = name or f"t{len(self.graph.tensors)}"
        self.graph.tensors.append(describe(name, tensor, self.model.buffers))
        return len(self.graph.tensors) - 1

    def input(self, *shape, name="x"):
        self.graph.inputs.append(self.add(Tensor(np.zeros(shape, np.float32)), name))
        return self.graph.inputs[-1]

    def weights(self, *shape, terms=1):
        values = self.random.normal(size=shape) / np.sqrt(terms)
        return self.add(Tensor(np.float32(values), constant=True))

    def ints(self, *values):
        return self.add(Tensor(np.int32(values), constant=True))

    def op(self, name, operands, shape, table="", **options):
        """Gives the result, which has this shape unless that is `None`."""
        code, operator = schema.OperatorCodeT(), schema.OperatorT()
        code.builtinCode = getattr(schema.BuiltinOperator, name)
        code.deprecatedBuiltinCode = min(code.builtinCode, 127)
        operator.opcodeIndex, operator.inputs = len(self.model.operatorCodes), list(operands)
        self.model.operatorCodes.append(code)
        results = [] if shape is None else [Tensor(np.zeros(shape, np.float32))]
        operator.outputs = [self.add(result) for result in results]
        if table:
            operator.builtinOptionsType = getattr(schema.BuiltinOptions, f"{table}Options")
            operator.builtinOptions = getattr(schema, f"{table}OptionsT")()
            vars(operator.builtinOptions).update(options)
        self.graph.operators.append(operator)
        return operator.outputs[0] if results else None

    def conv(self, x, units, size=1, stride=1):
        batch, height, width, depth = self.shape(x)
        weights = self.weights(units, size, size, depth, terms=size * size * depth)
        shape = (batch, -(-height // stride), -(-width // stride), units)
        options = WINDOW | {"strideW": stride, "strideH": stride}
        return self.op("CONV_2D", [x, weights, self.weights(units)], shape, "Conv2D", **options)

    def depthwise(self, x, multiplier=1):
        *image, depth = self.shape(x)
        units, options = depth * multiplier, WINDOW | {"depthMultiplier": multiplier}
        operands = [x, self.weights(1, 3, 3, units, terms=9), self.weights(units)]
        return self.op("DEPTHWISE_CONV_2D", operands, (*image, units), "DepthwiseConv2D", **options)

    def dense(self, x, units):
        count = int(np.prod(self.shape(x)))
        operands = [x, self.weights(units, count, terms=count), self.weights(units)]
        return self.op("FULLY_CONNECTED", operands, (1, units), "FullyConnected")

    def elementwise(self, name, *operands):
        return self.op(name, operands, np.broadcast_shapes(*map(self.shape, operands)))

    def softmax(self, x):
        return self.op("SOFTMAX", [x], self.shape(x), "Softmax", beta=1.0)

    def reshape(self, x, *shape):
        return self.op("RESHAPE", [x, self.ints(*shape)], shape)

    def mean(self, x):
        batch, _, _, depth = self.shape(x)
        return self.op("MEAN", [x, self.ints(1, 2)], (batch, 1, 1, depth), "Reducer", keepDims=True)

    def join(self, parts, axis):
        shape = np.concatenate([np.zeros(self.shape(part)) for part in parts], axis).shape
        return self.op("CONCATENATION", parts, shape, "Concatenation", axis=axis)

    def handle(self, name):
        handle = self.op("VAR_HANDLE", [], (), "VarHandle", container="", sharedName=name)
        self.graph.tensors[handle].type = schema.TensorType.RESOURCE
        return handle

    def remember(self, x, rows):
        """The last `rows` values of an image of one row, from this call and those before."""
        batch, _, width, depth = self.shape(x)
        shape, name = (batch, rows - 1, width, depth), f"history {x}"
        if self.initializer is None:
            self.initializer = self.subgraph()
            self.op("CALL_ONCE", [], None, "CallOnce", initSubgraphIndex=1)
            self.main.operators.insert(0, self.main.operators.pop())
        self.graph = self.initializer
        self.op("ASSIGN_VARIABLE", [self.handle(name), self.weights(*shape, terms=9)], None)
        self.graph = self.main
        handle = self.handle(name)
        window = self.join([self.op("READ_VARIABLE", [handle], shape), x], 1)
        later = self.op("SLICE", [window, self.ints(0, 1, 0, 0), self.ints(*shape)], shape)
        self.op("ASSIGN_VARIABLE", [handle, later], None)
        return window

    def write(self, path, *outputs):
        self.main.outputs, builder = list(outputs), flatbuffers.Builder()
        builder.Finish(self.model.Pack(builder), b"TFL3")
        path.write_bytes(builder.Output())
        return path


def tangle(seed):
    """Random layers on random earlier tensors, some of which are outputs too."""
    net = Network(seed)
    made = [net.input(1, 6, 6, 4)]

    def earlier():
        return made[-min(int(net.random.geometric(0.5)), len(made))]

    def alike(x):
        return int(net.random.choice([y for y in made if net.shape(y) == net.shape(x)]))

    layers = [
        lambda x: net.conv(x, int(net.random.choice([4, 8, 24])), int(net.random.choice([1, 3]))),
        lambda x: net.conv(net.depthwise(x, 2), 4),
        lambda x: net.elementwise(net.random.choice(["TANH", "LOGISTIC", "ABS", "RELU6"]), x),
        lambda x: net.elementwise(net.random.choice(["ADD", "SUB", "MUL"]), alike(x), x),
        lambda x: net.elementwise("MUL", net.elementwise("LOGISTIC", net.mean(x)), x),
        lambda x: net.reshape(net.softmax(net.reshape(x, 6, 6 * net.shape(x)[3])), *net.shape(x)),
        lambda x: net.conv(net.join([x, earlier()], 3), 8),
    ]
    for _ in range(20):
        made.append(layers[net.random.integers(len(layers))](earlier()))
    return net, sorted({made[-1], *map(int, net.random.choice(made[1:], 3))})
