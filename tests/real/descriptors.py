"""Prints the calls, fields and enum values in tritonclient's descriptors, as JSON, by full name."""

import json

from google.protobuf.descriptor_pb2 import FieldDescriptorProto
from tritonclient.grpc import model_config_pb2, service_pb2


def type_of(field):
    if named := field.message_type or field.enum_type:
        return named.full_name
    return FieldDescriptorProto.Type.Name(field.type).removeprefix("TYPE_").lower()


def describe(field):
    if field.message_type and field.message_type.GetOptions().map_entry:
        key, value = field.message_type.fields
        return f"map<{type_of(key)}, {type_of(value)}> = {field.number}"
    label = "repeated " if field.is_repeated else "oneof " if field.containing_oneof else ""
    return f"{label}{type_of(field)} = {field.number}"


def values_of(enums):
    return {f"{enum.full_name}.{value.name}": str(value.number) for enum in enums for value in enum.values}


def members_of(messages):
    found = {}
    for message in messages:
        found |= {field.full_name: describe(field) for field in message.fields}
        found |= values_of(message.enum_types) | members_of(message.nested_types)
    return found


members = {}
for file in (service_pb2.DESCRIPTOR, model_config_pb2.DESCRIPTOR):
    members |= members_of(file.message_types_by_name.values()) | values_of(file.enum_types_by_name.values())
for call in service_pb2.DESCRIPTOR.services_by_name["GRPCInferenceService"].methods:
    sides = ((call.client_streaming, call.input_type), (call.server_streaming, call.output_type))
    members[call.full_name] = " to ".join("stream " * streams + message.full_name for streams, message in sides)
print(json.dumps(members))
