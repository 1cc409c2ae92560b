//! The parts of TensorFlow's messages that a conversion reads. Maps are lists of entries.

use litesmith_tensor::Bytes;
use litesmith_wire::messages;

messages! {
    GraphDef {
        1 node: Vec<Bytes> = [bytes = "bytes", repeated] of NodeDef;
        2 library: Option<FunctionDefLibrary> = [message, optional];
        4 versions: Option<VersionDef> = [message, optional];
    }
    VersionDef {
        1 producer: i32 = [int32];
    }
    NodeDef {
        1 name: String = [string];
        2 op: String = [string];
        3 input: Vec<String> = [string, repeated];
        5 attr: Vec<AttrEntry> = [message, repeated];
    }
    AttrEntry {
        1 key: Bytes = [bytes = "bytes"];
        2 value: Bytes = [bytes = "bytes"] of AttrValue;
    }
    AttrValue {
        1 list: Option<ListValue> = [message, optional];
        2 s: Option<Bytes> = [bytes = "bytes", optional];
        3 i: Option<i64> = [int64, optional];
        4 f: Option<f32> = [float, optional];
        5 b: Option<bool> = [bool, optional];
        6 r#type: Option<i32> = [int32, optional];
        7 shape: Option<TensorShapeProto> = [message, optional];
        8 tensor: Option<Bytes> = [bytes = "bytes", optional] of TensorProto;
        9 placeholder: Option<String> = [string, optional];
        10 func: Option<NameAttrList> = [message, optional];
    }
    ListValue {
        2 s: Vec<Bytes> = [bytes = "bytes", repeated];
        3 i: Vec<i64> = [int64, repeated];
        4 f: Vec<f32> = [float, repeated];
        5 b: Vec<bool> = [bool, repeated];
        6 r#type: Vec<i32> = [int32, repeated];
        7 shape: Vec<TensorShapeProto> = [message, repeated];
        8 tensor: Vec<Bytes> = [bytes = "bytes", repeated] of TensorProto;
        9 func: Vec<NameAttrList> = [message, repeated];
    }
    NameAttrList {
        1 name: String = [string];
        2 attr: Vec<AttrEntry> = [message, repeated];
    }
    TensorShapeProto {
        2 dim: Vec<Dimension> = [message, repeated];
        3 unknown_rank: bool = [bool];
    }
    Dimension {
        1 size: i64 = [int64];
    }
    TensorProto {
        1 dtype: i32 = [int32];
        2 tensor_shape: Option<TensorShapeProto> = [message, optional];
        4 tensor_content: Bytes = [bytes = "bytes"];
        5 float_val: Vec<f32> = [float, repeated];
        6 double_val: Vec<f64> = [double, repeated];
        7 int_val: Vec<i32> = [int32, repeated];
        8 string_val: Vec<Bytes> = [bytes = "bytes", repeated];
        9 scomplex_val: Vec<f32> = [float, repeated];
        10 int64_val: Vec<i64> = [int64, repeated];
        11 bool_val: Vec<bool> = [bool, repeated];
        12 dcomplex_val: Vec<f64> = [double, repeated];
        13 half_val: Vec<i32> = [int32, repeated];
        16 uint32_val: Vec<u64> = [uint64, repeated];
        17 uint64_val: Vec<u64> = [uint64, repeated];
        18 float8_val: Bytes = [bytes = "bytes"];
    }

    FunctionDefLibrary {
        1 function: Vec<Bytes> = [bytes = "bytes", repeated] of FunctionDef;
    }
    FunctionDef {
        1 signature: Option<OpDef> = [message, optional];
        3 node_def: Vec<Bytes> = [bytes = "bytes", repeated] of NodeDef;
        4 ret: Vec<NameEntry> = [message, repeated];
        5 attr: Vec<AttrEntry> = [message, repeated];
        6 control_ret: Vec<NameEntry> = [message, repeated];
    }
    /// Just enough of a `FunctionDef` to find it by name.
    FunctionHeading {
        1 signature: Option<Named> = [message, optional];
    }
    OpDef {
        1 name: String = [string];
        2 input_arg: Vec<Named> = [message, repeated];
        3 output_arg: Vec<ArgDef> = [message, repeated];
        4 attr: Vec<AttrDef> = [message, repeated];
        17 is_stateful: bool = [bool];
    }
    ArgDef {
        1 name: String = [string];
        3 r#type: i32 = [int32];
        4 type_attr: String = [string];
        5 number_attr: String = [string];
        6 type_list_attr: String = [string];
    }
    AttrDef {
        1 name: String = [string];
        3 default_value: Option<Bytes> = [bytes = "bytes", optional] of AttrValue;
    }
    OpList {
        1 op: Vec<Bytes> = [bytes = "bytes", repeated] of OpDef;
    }
    Named {
        1 name: String = [string];
    }
    NameEntry {
        1 key: String = [string];
        2 value: String = [string];
    }

    SavedModel {
        2 meta_graphs: Vec<MetaGraphDef> = [message, repeated];
    }
    MetaGraphDef {
        1 meta_info_def: Option<MetaInfoDef> = [message, optional];
        2 graph_def: Bytes = [bytes = "bytes"] of GraphDef;
        3 saver_def: Option<SaverDef> = [message, optional];
        4 collection_def: Vec<CollectionEntry> = [message, repeated];
        5 signature_def: Vec<SignatureEntry> = [message, repeated];
        6 asset_file_def: Vec<Bytes> = [bytes = "bytes", repeated] of AssetFileDef;
        7 object_graph_def: Bytes = [bytes = "bytes"] of SavedObjectGraph;
    }
    MetaInfoDef {
        2 stripped_op_list: Option<OpList> = [message, optional];
        4 tags: Vec<String> = [string, repeated];
    }
    SaverDef {
        3 restore_op_name: String = [string];
    }
    CollectionEntry {
        1 key: String = [string];
        2 value: Bytes = [bytes = "bytes"] of CollectionDef;
    }
    CollectionDef {
        1 node_list: Option<NodeList> = [message, optional];
        5 any_list: Option<AnyList> = [message, optional];
    }
    NodeList {
        1 value: Vec<String> = [string, repeated];
    }
    AnyList {
        1 value: Vec<Any> = [message, repeated];
    }
    Any {
        2 value: Bytes = [bytes = "bytes"];
    }
    AssetFileDef {
        1 tensor_info: Option<TensorInfo> = [message, optional];
        2 filename: String = [string];
    }
    SignatureEntry {
        1 key: String = [string];
        2 value: Option<SignatureDef> = [message, optional];
    }
    SignatureDef {
        1 inputs: Vec<PortEntry> = [message, repeated];
        2 outputs: Vec<PortEntry> = [message, repeated];
    }
    PortEntry {
        1 key: String = [string];
        2 value: Option<TensorInfo> = [message, optional];
    }
    TensorInfo {
        1 name: String = [string];
        2 dtype: i32 = [int32];
        3 tensor_shape: Option<TensorShapeProto> = [message, optional];
    }
    SavedObjectGraph {
        2 concrete_functions: Vec<ConcreteFunctionEntry> = [message, repeated];
    }
    ConcreteFunctionEntry {
        1 key: String = [string];
        2 value: Option<SavedConcreteFunction> = [message, optional];
    }
    SavedConcreteFunction {
        2 bound_inputs: Vec<i32> = [int32, repeated];
    }

    TrackableObjectGraph {
        1 nodes: Vec<TrackableObject> = [message, repeated];
    }
    TrackableObject {
        2 attributes: Vec<SerializedTensor> = [message, repeated];
    }
    SerializedTensor {
        1 name: Bytes = [bytes = "bytes"];
        3 checkpoint_key: String = [string];
    }
    BundleHeaderProto {
        1 num_shards: i32 = [int32];
        2 endianness: i32 = [int32];
    }
    BundleEntryProto {
        1 dtype: i32 = [int32];
        2 shape: Option<TensorShapeProto> = [message, optional];
        3 shard_id: i32 = [int32];
        4 offset: u64 = [uint64];
        5 size: u64 = [uint64];
        6 crc32c: u32 = [fixed32];
        7 slices: Vec<TensorSliceProto> = [message, repeated];
    }
    TensorSliceProto {
        1 extent: Vec<Extent> = [message, repeated];
    }
    Extent {
        1 start: i64 = [int64];
        2 length: Option<i64> = [int64, optional];
    }
}

impl TensorShapeProto {
    /// The sizes, some perhaps unknown, unless the rank is unknown too.
    pub(crate) fn sizes(&self) -> Option<Vec<Option<usize>>> {
        let sizes = self.dim.iter().map(|dim| usize::try_from(dim.size).ok());
        (!self.unknown_rank).then(|| sizes.collect())
    }
}
