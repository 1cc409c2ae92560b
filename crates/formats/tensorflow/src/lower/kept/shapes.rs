//! The shapes of the results of common Flex operators, since frozen graphs seldom state them.

use litesmith_ir::broadcast;

use self::Form::*;
use crate::lower::prelude::*;
use crate::proto::NodeDef;

/// How one result's shape follows from the inputs.
#[derive(Clone, Copy)]
enum Form {
    /// That of the input at this position.
    Like(usize),
    /// All the inputs' shapes, broadcast together.
    Broadcast,
    /// The first input's, with so many of its last axes replaced by so many of unknown size.
    Batch(usize, usize),
    /// The first input's, with an unknown number of rows.
    Rows,
    /// So many axes of unknown size.
    Rank(usize),
    /// As many axes as the first input has, of unknown size.
    SameRank,
    /// The sizes that the input at this position lists.
    Listed(usize),
}

/// The form of each result, and the operators that have those.
const FORMS: &[(&[Form], &str)] = &[
    (
        &[Like(0)],
        "AdjustContrastv2 AdjustHue AdjustSaturation Angle AsString BesselI0 BesselI0e BesselI1 \
         BesselI1e BesselJ0 BesselJ1 BesselK0 BesselK0e BesselK1 BesselK1e BesselY0 BesselY1 Cast \
         Cholesky Conj Cumprod CumulativeLogsumexp Dawsn DecodeBase64 Digamma DrawBoundingBoxes \
         DrawBoundingBoxesV2 EncodeBase64 Erfinv Expint FFT FFT2D FFT3D FresnelCos FresnelSin \
         HSVToRGB IFFT IFFT2D IFFT3D InvertPermutation Lgamma MatrixBandPart MatrixInverse \
         MatrixLogarithm MatrixSetDiagV3 MatrixSquareRoot Ndtri PopulationCount RGBToHSV \
         RandomShuffle RegexFullMatch RegexReplace Roll Spence StatelessShuffle \
         StaticRegexFullMatch StaticRegexReplace StringLength StringLower StringStrip \
         StringToHashBucket StringToHashBucketFast StringToHashBucketStrong StringToNumber \
         StringUpper TensorScatterAdd TensorScatterMax TensorScatterMin TensorScatterSub \
         TensorScatterUpdate TensorStridedSliceUpdate UnicodeScript UnicodeTranscode",
    ),
    (
        &[Like(1)],
        "LowerBound MatrixSolve TridiagonalSolve UpperBound",
    ),
    (
        &[Broadcast],
        "Add AddV2 Betainc Complex Equal Igamma Igammac Maximum Minimum Mul NextAfter NotEqual \
         Polygamma Pow RealDiv StringJoin Sub Substr Zeta",
    ),
    (&[Batch(2, 0)], "MatrixDeterminant"),
    (&[Batch(1, 0)], "NthElement"),
    (&[Batch(0, 1)], "DecodePaddedRaw DecodeRaw"),
    (&[Batch(2, 0), Batch(2, 0)], "LogMatrixDeterminant"),
    (&[Like(0), Batch(1, 0)], "Lu"),
    (&[Batch(2, 2), Batch(2, 2)], "Qr"),
    (&[Batch(1, 0), Like(0)], "Eig SelfAdjointEigV2"),
    (&[Batch(2, 1), Batch(2, 2), Batch(2, 2)], "Svd"),
    (&[Batch(2, 2)], "IRFFT2D MatrixSolveLs RFFT2D"),
    (&[Batch(1, 1)], "IRFFT RFFT"),
    (
        &[Batch(3, 3)],
        "Conv2D Dilation2D ExtractGlimpse ExtractImagePatches IRFFT3D ImageProjectiveTransformV2 \
         ImageProjectiveTransformV3 RFFT3D ResizeArea ResizeBicubic ScaleAndTranslate",
    ),
    (
        &[Rank(0)],
        "EncodeJpeg EncodeWav ReadFile SerializeTensor StringFormat Timestamp",
    ),
    (
        &[Rank(1)],
        "Bincount HistogramFixedWidth NonMaxSuppressionWithOverlaps UnicodeEncode",
    ),
    (
        &[Rank(2)],
        "Fingerprint Multinomial SparseTensorDenseMatMul StatelessMultinomial",
    ),
    (
        &[Rank(3)],
        "AudioSpectrogram DecodeAndCropJpeg DecodeBmp DecodeJpeg DecodePng Mfcc",
    ),
    (&[Rank(4)], "CropAndResize DecodeGif"),
    (
        &[Batch(4, 4)],
        "AvgPool3D Conv3D ExtractVolumePatches MaxPool3D",
    ),
    (
        &[Rank(1), Rank(1)],
        "ListDiff RaggedRange StringNGrams UnicodeDecode",
    ),
    (
        &[Rank(1), Rank(1), Rank(1)],
        "UnicodeDecodeWithOffsets UniqueWithCounts",
    ),
    (&[Rank(2), Rank(0)], "DecodeWav"),
    (&[Rank(2), Rank(1)], "SparseReorder SparseReshape"),
    (
        &[Rank(2), Rank(1), Rank(1)],
        "DenseToDenseSetOperation DenseToSparseSetOperation RaggedTensorToSparse SparseAdd \
         SparseConcat SparseCross SparseCrossHashed SparseCrossV2 SparseSlice StringSplit \
         StringSplitV2",
    ),
    (&[Rank(2), Rank(1), Rank(1), Rank(1)], "SparseFillEmptyRows"),
    (
        &[Rank(2), Rank(1), Rank(1), Rank(2)],
        "CTCBeamSearchDecoder CTCGreedyDecoder",
    ),
    (
        &[Rows],
        "SegmentMax SegmentMean SegmentMin SegmentProd SparseSegmentMean SparseSegmentSqrtN \
         SparseSegmentSum",
    ),
    (
        &[Listed(0)],
        "ParameterizedTruncatedNormal RandomUniformInt StatelessRandomNormal \
         StatelessRandomNormalV2 StatelessRandomUniform StatelessRandomUniformInt \
         StatelessRandomUniformIntV2 StatelessRandomUniformV2 StatelessTruncatedNormal \
         StatelessTruncatedNormalV2 TruncatedNormal",
    ),
    (
        &[SameRank],
        "AvgPool ConcatV2 MaxPool MaxPoolV2 MirrorPad Pad PadV2 Slice Tile Transpose",
    ),
    (&[Listed(1)], "Reshape"),
];

/// The shapes of the node's first results, as far as their ranks are known.
pub(super) fn infer(cx: &Context, node: &NodeDef) -> Vec<Vec<Dim>> {
    let is_listed = |names: &str| names.split(' ').any(|name| name == node.op);
    let row = FORMS.iter().find(|(_, names)| is_listed(names));
    let forms = row.map_or(&[][..], |(forms, _)| forms);
    let is_off = |name| node.attribute(name).and_then(|value| value.b) == Some(false);
    let paths = node.attribute("top_paths").and_then(|value| value.i);
    let forms = match () {
        // The results that are not computed have no particular shape.
        () if is_off("compute_uv") || is_off("compute_v") => &forms[..forms.len().min(1)],
        () if is_off("incompatible_shape_error") || paths > Some(1) => &[],
        () => forms,
    };
    forms.iter().map_while(|form| form.shape(cx)).collect()
}

impl Form {
    fn shape(self, cx: &Context) -> Option<Vec<Dim>> {
        let input = |position| {
            let ty = cx.ty(cx.operand(position).ok()?);
            ty.ranked.then(|| ty.shape.to_vec())
        };
        let unknown = |count| (0..count).map(|_| cx.fresh_dim());
        match self {
            Like(position) => input(position),
            Broadcast => (0..cx.items().len()).try_fold(Vec::new(), |shape, position| {
                Some(broadcast(&shape, &input(position)?).ok()?.to_vec())
            }),
            Batch(dropped, added) => {
                let mut shape = input(0)?;
                shape.truncate(shape.len().checked_sub(dropped)?);
                shape.extend(unknown(added));
                Some(shape)
            }
            Rows => Some(unknown(1).chain(input(0)?.get(1..)?.to_vec()).collect()),
            Rank(rank) => Some(unknown(rank).collect()),
            SameRank => Some(unknown(input(0)?.len()).collect()),
            Listed(position) => {
                input(position).filter(|shape| shape.len() == 1)?;
                let sizes = cx.graph().known(cx.operand(position).ok()?)?.elements()?;
                let size = |size: Option<Dim>| {
                    let size = size.filter(|size| size.bounds().0 >= 0);
                    size.unwrap_or_else(|| cx.fresh_dim())
                };
                (sizes.len() <= litesmith_tensor::limits::RANK)
                    .then(|| sizes.into_iter().map(size).collect())
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::definitions::Definitions;

    #[test]
    fn each_operator_has_a_form_for_each_result_that_tensorflow_defines() {
        for (forms, names) in FORMS {
            for name in names.split(' ') {
                let definition = Definitions::default().find(name).expect(name);
                assert_eq!(definition.output_arg.len(), forms.len(), "{name}");
            }
        }
    }
}
