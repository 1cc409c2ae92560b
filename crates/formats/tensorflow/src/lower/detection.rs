//! The operators that end an object detector.

use litesmith_compose::{Detections, Suppression, Ties, decode_boxes, just_above};
use litesmith_ir::Type;

use super::kept::{self, options};
use super::marks::DETECTION;
use super::prelude::*;

pub(super) const LOWERINGS: &[Lowering] = &[
    Lowering::general(DETECTION, post_process),
    Lowering::multiple("CombinedNonMaxSuppression", combined),
];

/// The attributes of LiteRT's custom operator.
struct Head {
    limit: usize,
    classes_per_box: usize,
    classes: usize,
    /// The most boxes of one class, where classes are suppressed one by one.
    limit_per_class: Option<usize>,
    least_score: f32,
    most_overlap: f32,
    scales: [f32; 4],
}

impl Head {
    fn read(cx: &Context) -> Result<Self> {
        // The kernel converts between kinds of number, so graphs hold either.
        let real = |name| {
            let whole = |fault| cx.attribute::<i64>(name).map(|x| x as f32).or(Err(fault));
            cx.attribute::<f32>(name).or_else(whole)
        };
        let by_class = (cx.attribute_or("use_regular_nms", false))
            .or_else(|_| real("use_regular_nms").map(|number| number != 0.0))?;
        let limit_per_class = cx.attribute_or("detections_per_class", 100)?;
        let [y, x, height, width] = ["y_scale", "x_scale", "h_scale", "w_scale"].map(real);
        let head = Self {
            limit: cx.attribute("max_detections")?,
            classes_per_box: cx.attribute("max_classes_per_detection")?,
            classes: cx.attribute("num_classes")?,
            limit_per_class: by_class.then_some(limit_per_class),
            least_score: real("nms_score_threshold")?,
            most_overlap: real("nms_iou_threshold")?,
            scales: [y?, x?, height?, width?],
        };
        let counts = [head.limit, head.classes_per_box, head.classes];
        ensure!(
            !counts.contains(&0) && head.limit_per_class != Some(0),
            "its numbers of detections and classes must be positive"
        );
        ensure!(
            head.most_overlap > 0.0 && head.most_overlap <= 1.0,
            "nms_iou_threshold must lie above 0 and not above 1"
        );
        litesmith_tensor::element_count(&[head.limit, head.classes_per_box, 4])?;
        Ok(head)
    }

    fn length(&self) -> Dim {
        (self.limit * self.classes_per_box).into()
    }

    /// Checks the operands, and says whether the scores start with a background class.
    fn has_background(&self, cx: &Context, operands: [Value; 3]) -> Result<bool> {
        let types = operands.map(|value| cx.ty(value));
        let [encodings, scores, anchors] = &types;
        let misfit = || {
            let classes = self.classes;
            fault!("it cannot find {classes} classes in {encodings}, {scores} and {anchors}")
        };
        let ([images, n, numbers], [batch, rows, columns], [anchors, corners]) =
            (&*encodings.shape, &*scores.shape, &*anchors.shape)
        else {
            return Err(misfit());
        };
        let four = Dim::new(4);
        let pairs = [(images, batch), (n, rows), (n, anchors), (corners, &four)];
        let fits = pairs.iter().all(|(a, b)| !a.differs_from(b))
            && numbers.fixed().is_none_or(|numbers| numbers >= 4)
            && types.iter().all(|ty| ty.dtype == DType::F32);
        match (columns - Dim::from(self.classes)).fixed() {
            Some(extra @ 0..=1) if fits => Ok(extra == 1),
            _ => Err(misfit()),
        }
    }

    fn builtins(&self, cx: &Context, operands: [Value; 3]) -> Result<Vec<Value>> {
        let [encodings, scores, anchors] = operands;
        let first = usize::from(self.has_background(cx, operands)?);
        let scores = cx.slice(scores, 2, first, self.classes)?;
        let boxes = decode_boxes(cx, cx.slice(encodings, 2, 0, 4)?, anchors, self.scales)?;

        // This kernel keeps a box that just meets either threshold, and the builtin drops it.
        let below = Some(self.least_score.next_down()).filter(|x| !x.is_subnormal());
        let limit = self.limit_per_class.unwrap_or(self.limit).min(self.limit);
        let suppression = Suppression {
            limit: limit.into(),
            overlap: just_above(cx, cx.scalar(DType::F32, self.most_overlap.into())?)?,
            score: cx.scalar(DType::F32, below.unwrap_or(-f32::MIN_POSITIVE).into())?,
            ties: Ties::First,
        };
        let found = if self.limit_per_class.is_some() {
            let (operands, total) = ([cx.expand_dims(boxes, &[2])?, scores], self.limit.into());
            Detections::by_class(cx, operands, &suppression, &total, f32::NEG_INFINITY)?
                .padded(cx, &self.length())?
        } else {
            Detections::by_box(cx, [boxes, scores], &suppression, self.classes_per_box)?
        };
        let count = cx.cast(found.count, DType::F32)?;
        Ok(vec![found.boxes, found.classes, found.scores, count])
    }

    fn custom(&self, cx: &Context, operands: [Value; 3]) -> Result<Vec<Value>> {
        self.has_background(cx, operands)?;
        let one = Dim::new(1);
        ensure!(
            !cx.shape(operands[0])[0].differs_from(&one),
            "the custom operator takes one image; convert without --allow-custom for a batch"
        );
        let dims = [one, self.length(), Dim::new(4)];
        let types = [3, 2, 2, 1].map(|rank| Type::new(DType::F32, &dims[..rank]));
        let options = options::encode(options::fields(cx, &kept::source(cx)?)?);
        kept::custom(cx, DETECTION.into(), options, true, types.into())
    }
}

fn post_process(cx: &Context) -> Result<Vec<Item>> {
    let (head, operands) = (Head::read(cx)?, cx.operands()?);
    let results = match cx.allowed().custom {
        true => head.custom(cx, operands)?,
        false => head.builtins(cx, operands)?,
    };
    Ok(results.into_iter().map(Item::from).collect())
}

fn combined(cx: &Context) -> Result<Vec<Value>> {
    /// TensorFlow ranks the places that a class leaves empty as if they had this score.
    const VACANT: f32 = -1.0;
    let [boxes, scores, per_class, total, overlap, score] = cx.operands()?;
    let ([limit], [mut total]) = (cx.sizes(per_class)?, cx.sizes(total)?);
    let suppression = Suppression {
        limit,
        overlap: just_above(cx, overlap)?,
        score,
        ties: Ties::Any,
    };

    if cx.attribute_or("pad_per_class", false)?
        && let Some(classes) = cx.shape(scores).last()
    {
        total = total.minimum(&(classes * &suppression.limit));
    }
    let found = Detections::by_class(cx, [boxes, scores], &suppression, &total, VACANT)?;
    let boxes = match cx.attribute_or("clip_boxes", true)? {
        true => cx.clamp(found.boxes, 0.0, 1.0)?,
        false => found.boxes,
    };
    Ok(vec![boxes, found.scores, found.classes, found.count])
}

/// `tf.image.non_max_suppression_padded`, unless a threshold is hidden in the function's body.
pub(super) fn padded(cx: &Context, operands: &[Value]) -> Result<Option<Vec<Value>>> {
    let &[boxes, scores, limit, overlap, score, ..] = operands else {
        return Ok(None);
    };
    let (shape, float) = (cx.shape(boxes), Type::fixed(DType::F32, &[]));
    let fits = [overlap, score].iter().all(|&x| cx.ty(x) == float)
        && [boxes, scores].iter().all(|&x| cx.dtype(x) == DType::F32)
        && cx.dtype(limit).is_integer()
        && cx.graph().uniform(overlap).is_none_or(|x| x > 0.0);
    let ([batch @ .., n, corners], true) = (&*shape, fits) else {
        return Ok(None);
    };
    let (images, [limit]) = (batch.iter().product::<Dim>(), cx.sizes(limit)?);
    let dims = [images, Dim::new(1), n.clone(), corners.clone()];
    let (boxes, scores) = (cx.reshape(boxes, &dims)?, cx.reshape(scores, &dims[..3])?);
    // The body takes a box with no positive coordinate for one that it has dropped.
    let exists = cx.greater(cx.reduce_max(boxes, &[3], false)?, 0.0)?;
    let scores = cx.select(exists, scores, f64::NEG_INFINITY)?;
    let suppression = Suppression {
        limit: limit.clone(),
        overlap,
        score,
        ties: Ties::First,
    };
    let selected = suppression.apply_to_each(cx, boxes, scores)?;
    let is_selected = cx.less(cx.iota(&limit, &[])?, selected.count)?;
    let indices = cx.select(is_selected, cx.squeeze(selected.indices, &[1])?, 0.0)?;
    Ok(Some(vec![indices, cx.reshape(selected.count, batch)?]))
}
