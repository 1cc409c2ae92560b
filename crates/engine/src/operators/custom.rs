//! The custom operators that stock LiteRT runs.

use flexbuffers::Reader;
use litesmith_ir::ops::Custom;
use litesmith_ir::{ensure, fault};
use litesmith_kernels::Buffer;
use litesmith_kernels::reference::detection::{Competition, Detection, Detector, detect};
use litesmith_kernels::reference::quantized::conversion::dequantize;
use litesmith_tensor::{DType, Tensor, limits};

use crate::Cause;
use crate::call::{Call, Outcome};
use crate::error::Result;

pub(super) fn evaluate(op: &Custom, call: &Call) -> Result<Vec<Tensor>> {
    match op.code.as_str() {
        "TFLite_Detection_PostProcess" => detections(&op.options, call),
        _ => Err(Cause::Unsupported),
    }
}

/// The boxes, classes and scores of the detections, each padded with zeros, and their number.
fn detections(options: &[u8], call: &Call) -> Result<Vec<Tensor>> {
    let map = Reader::get_root(options).and_then(|root| root.get_map());
    let map = map.ok().filter(|map| map.len() < options.len());
    let options = map.ok_or_else(|| fault!("its options are no flexbuffer map"))?;
    let real = |key: &str| options.idx(key).as_f32();
    let count = |key: &str| {
        options
            .index(key)
            .ok()
            .map(|value| value.as_i32().max(0) as usize)
    };
    let (limit, reported) = (count("max_detections"), count("max_classes_per_detection"));
    let (limit, reported) = (limit.unwrap_or(0), reported.unwrap_or(0));
    let total = limit * reported;
    ensure!(
        total <= limits::DETECTIONS,
        "it reports more than {} detections",
        limits::DETECTIONS
    );
    let by_class = options.idx("use_regular_nms").as_bool();
    let detector = Detector {
        classes: count("num_classes").unwrap_or(0),
        limit,
        competition: match by_class {
            true => Competition::ByClass(count("detections_per_class").unwrap_or(100)),
            false => Competition::ByBox(reported),
        },
        score_threshold: real("nms_score_threshold"),
        overlap_threshold: real("nms_iou_threshold"),
        scales: ["y_scale", "x_scale", "h_scale", "w_scale"].map(real),
    };
    ensure!(reported > 0, "max_classes_per_detection must be positive");
    let [encodings, scores, anchors] = [0, 1, 2].map(|position| -> Result<Buffer> {
        let mut reals = Buffer::zeros(DType::F32, call.shape(position)?)?;
        dequantize(call.operand(position)?, &mut reals.view_mut())?;
        Ok(reals)
    });
    let found = detect(encodings?.view(), scores?.view(), anchors?.view(), detector)?;

    // Each box has room for `reported` classes, even if there are fewer.
    let (filled, room) = if by_class {
        (1, 1)
    } else {
        (reported.min(detector.classes), reported)
    };
    let list = |shape: &[usize], field: &dyn Fn(&Detection) -> Vec<f32>| {
        let width = shape.get(2).unwrap_or(&1);
        let values = found.chunks(filled).flat_map(|group| {
            let fields = group.iter().flat_map(field).map(f64::from);
            fields.chain(std::iter::repeat(0.0)).take(room * width)
        });
        let outcome = Outcome {
            dtype: DType::F32,
            shape: shape.to_vec(),
            scaling: None,
        };
        outcome.starting_with(values)
    };
    Ok(vec![
        list(&[1, total, 4], &|found| found.corners.to_vec())?,
        list(&[1, total], &|found| vec![found.class as f32])?,
        list(&[1, total], &|found| vec![found.score])?,
        Tensor::vector(vec![(found.len() / filled) as f32]),
    ])
}
