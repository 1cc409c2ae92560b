//! The flags that name a model and choose a part of it, which every command shares.

use std::path::PathBuf;

use clap::Args;
use litesmith::Options;

#[derive(Args)]
pub struct Selection {
    /// A SavedModel folder, a .keras or .h5 file, a frozen GraphDef (binary or text), an ONNX model,
    /// MLIR or a .tflite file
    pub model: PathBuf,
    /// A signature to take; all serving signatures by default
    #[arg(long = "signature", value_name = "KEY")]
    pub signatures: Vec<String>,
    /// The tags of the graph to take from a SavedModel
    #[arg(long, value_name = "A,B", value_delimiter = ',')]
    tags: Vec<String>,
    /// Cut the graph here, and make this an input; repeatable
    #[arg(long = "input", value_name = "NAME[:N]", value_parser = node)]
    cut_inputs: Vec<String>,
    /// Cut the graph here, and make this an output; repeatable
    #[arg(long = "output", value_name = "NAME[:N]", value_parser = node)]
    cut_outputs: Vec<String>,
    /// Fix an input's shape; ? or -1 leaves a dimension dynamic, and NAME= is a scalar
    #[arg(long = "input-shape", value_name = "NAME=1,224,224,3", value_parser = input_shape)]
    input_shapes: Vec<InputShape>,
    /// Make NHWC of the NCHW images among the inputs and outputs
    #[arg(long)]
    channels_last: bool,
    /// MLIR functions that define operators by known ones; repeatable
    #[arg(long, value_name = "FILE")]
    ops: Vec<PathBuf>,
    /// What will run the file: litert, xnnpack, gpu, qualcomm, edgetpu, micro, ethos-u or a file
    #[arg(long, value_name = "TARGET")]
    target: Option<PathBuf>,
}

#[derive(Debug, Clone, PartialEq)]
struct InputShape {
    name: String,
    sizes: Vec<Option<usize>>,
}

impl Selection {
    pub fn options(&self) -> Options {
        let mut options = Options::new().channels_last(self.channels_last);
        options = self.signatures.iter().fold(options, Options::signature);
        options = self.tags.iter().fold(options, Options::tag);
        options = self.cut_inputs.iter().fold(options, Options::input);
        options = self.cut_outputs.iter().fold(options, Options::output);
        options = self.ops.iter().fold(options, Options::ops);
        options = self.target.iter().fold(options, Options::target);
        for InputShape { name, sizes } in &self.input_shapes {
            options = options.input_shape(name, sizes.iter().copied());
        }
        options
    }
}

fn node(name: &str) -> Result<String, &'static str> {
    if name.ends_with(".npz") || name.ends_with(".npy") || name.ends_with(".tflite") {
        return Err("this flag names a node of the graph; files go with -o and --inputs");
    }
    Ok(name.to_owned())
}

fn input_shape(text: &str) -> Result<InputShape, String> {
    let (name, sizes) = text
        .rsplit_once('=')
        .ok_or("write the input's name, then =, then its sizes")?;
    let size = |size: &str| match size.trim() {
        "?" | "-1" | "None" => Ok(None),
        size => size
            .parse()
            .map(Some)
            .or(Err(format!("{size:?} is not a size, ? or -1"))),
    };
    // Brackets are allowed, so that a shape can be pasted from Python or from our own output.
    let sizes = sizes.trim_matches(['[', ']', '(', ')', ' ']);
    Ok(InputShape {
        name: name.to_owned(),
        sizes: sizes
            .split_terminator(',')
            .map(size)
            .collect::<Result<_, _>>()?,
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn shapes_are_read_as_users_write_them() {
        let sizes = |text| input_shape(text).map(|shape| shape.sizes);
        for text in ["x=?,3", "x=-1,3", "x=(None, 3)", "a=b:0=[?, 3]"] {
            assert_eq!(sizes(text), Ok(vec![None, Some(3)]), "{text}");
        }
        assert_eq!(sizes("x="), Ok(vec![]));
        assert_eq!(sizes("x=(4,)"), Ok(vec![Some(4)]));
        for text in ["1,3", "x=1,,3", "x=-2", "x=1x3"] {
            assert!(sizes(text).is_err(), "{text}");
        }
    }
}
