//! Matches a caller's arrays to a signature's inputs, or says all that does not fit.

use litesmith_tensor::{Complex32, Complex64, DType, Tensor};

use crate::error::{Error, ErrorKind, Result, abridged, quoted};
use crate::{Array, Arrays, Port, Signature};

/// A tensor for each input, in order, of the input's type.
pub(crate) fn arguments(signature: &Signature, arrays: &Arrays) -> Result<Vec<Tensor>> {
    let ports = &signature.inputs;
    let (mut tensors, mut problems, mut taken) = (Vec::new(), Vec::new(), Vec::new());
    for (position, port) in ports.iter().enumerate() {
        let Some((name, array)) = array_for(ports, position, arrays) else {
            problems.push(format!("{}, and no array has that name", stated(port)));
            continue;
        };
        taken.push(name);
        match fitted(&array.0, port) {
            Ok(tensor) => tensors.push(tensor),
            Err(advice) => {
                let given = format!("{}{:?}", array.element_type(), array.shape());
                problems.push(format!("{}, not {given}{advice}", stated(port)));
            }
        }
    }
    let strays = arrays.iter().filter(|(name, _)| !taken.contains(name));
    let strays = abridged(strays.map(|(name, _)| quoted(name)));
    if !strays.is_empty() {
        problems.push(format!("no input is named {strays}"));
    }
    if problems.is_empty() {
        return Ok(tensors);
    }
    let message = format!("the arrays do not fit signature {}", quoted(&signature.key));
    let names = abridged(ports.iter().map(|port| format!("{}=…", port.name)));
    Err(Error::new(ErrorKind::Arrays, message)
        .with_details(problems)
        .with_help(format!(
            "give --inputs a file from numpy.savez(path, {names})"
        )))
}

/// The array for the input at a position, with its name. A lone array goes to a lone input, and
/// arrays that NumPy has numbered go to the inputs in order, if there is one for each.
pub(crate) fn array_for<'a>(
    ports: &[Port],
    position: usize,
    arrays: &'a Arrays,
) -> Option<(&'a str, &'a Array)> {
    let named = |wanted: &str| arrays.iter().find(|(name, _)| *name == wanted);
    let is_numbered = |(name, _): (&str, _)| name.starts_with("arr_");
    named(&ports[position].name).or_else(|| match arrays.iter().len() {
        count if count != ports.len() => None,
        1 => arrays.iter().next(),
        _ if arrays.iter().all(is_numbered) => named(&format!("arr_{position}")),
        _ => None,
    })
}

pub(crate) fn stated(port: &Port) -> String {
    format!("input {} is {}", quoted(&port.name), port.describe_type())
}

/// The tensor as the input takes it, or else any advice that there is.
fn fitted(tensor: &Tensor, port: &Port) -> Result<Tensor, &'static str> {
    let fits = |shape: &[usize]| port.fits(shape);
    match *tensor.shape() {
        ref shape if fits(shape) => converted(tensor, port),
        ref shape if fits(&[&[1], shape].concat()) => Err("; add the batch axis, as array[None]"),
        [batch, channels, height, width] if fits(&[batch, height, width, channels]) => {
            Err("; move the channels last, as array.transpose(0, 2, 3, 1)")
        }
        [_, ref rest @ ..] if fits(&[&[1], rest].concat()) => Err("; it takes one sample a call"),
        _ => Err(""),
    }
}

/// NumPy makes float64 and int64 unless told otherwise, so any number that keeps its value is
/// taken, and a float may be rounded to a narrower one.
pub(crate) fn converted(tensor: &Tensor, port: &Port) -> Result<Tensor, &'static str> {
    const CHANGED: &str = "; some of its values do not fit that type";

    let (from, to, shape) = (tensor.dtype(), port.element_type.0, tensor.shape());
    if from == to {
        return Ok(tensor.clone());
    }
    if port.quantization.is_some() && from.is_float() {
        return Err("; it is quantized, so give round(array / scale + zero_point) as integers");
    }
    if (from, to) == (DType::C128, DType::C64) {
        let values = tensor.values::<Complex64>().or(Err(""))?;
        let narrow = |z: &Complex64| Complex32::new(z.re as f32, z.im as f32);
        return Tensor::new(shape, values.iter().map(narrow).collect()).or(Err(""));
    }
    if from.is_complex() || from.is_float() && !to.is_float() {
        return Err("");
    }
    let before = tensor.to_f64s().or(Err(""))?;
    let result = match from.is_float() {
        true => Tensor::from_f64s(to, shape, &before),
        false => (tensor.to_i64s()).and_then(|values| Tensor::from_i64s(to, shape, &values)),
    };
    let result = result.or(Err(""))?;
    let kept = |(a, b): (&f64, f64)| a == &b || from.is_float() && a.is_finite() == b.is_finite();
    let after = result.to_f64s().or(Err(""))?;
    before
        .iter()
        .zip(after)
        .all(kept)
        .then_some(result)
        .ok_or(CHANGED)
}
