"""Writes a TFLite model of one operation on inputs `a` and `b` of shape [2]. Arguments: file, operation, type."""

import sys
from pathlib import Path

import flatbuffers
from ai_edge_litert import schema_py_generated as schema


def make(kind, **fields):
    value = kind()
    vars(value).update(fields)
    return value


file, operation, datatype = sys.argv[1:]
code = getattr(schema.BuiltinOperator, operation)
types = {"a": datatype, "b": datatype, "result": "BOOL" if operation == "EQUAL" else datatype}
graph = make(
    schema.SubGraphT,
    tensors=[
        make(schema.TensorT, name=name, shape=[2], type=getattr(schema.TensorType, types[name])) for name in types
    ],
    inputs=[0, 1],
    outputs=[2],
    operators=[make(schema.OperatorT, inputs=[0, 1], outputs=[2])],
)
codes = [make(schema.OperatorCodeT, builtinCode=code, deprecatedBuiltinCode=code, customCode="Unheard")]
model = make(schema.ModelT, version=3, subgraphs=[graph], operatorCodes=codes, buffers=[schema.BufferT()])
builder = flatbuffers.Builder()
builder.Finish(model.Pack(builder), file_identifier=b"TFL3")
Path(file).parent.mkdir(parents=True)
Path(file).write_bytes(builder.Output())
