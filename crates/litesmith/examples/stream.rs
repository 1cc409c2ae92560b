//! Runs a streaming int8 model as a microcontroller would, keeping its state between frames.
//!
//! `cargo run --example stream MODEL < frames.raw > answers.raw`

use std::error::Error;
use std::io::{self, Read, Write};

use litesmith::{Array, Arrays, Options, Runner};

fn main() -> Result<(), Box<dyn Error>> {
    let path = std::env::args_os().nth(1).ok_or("name a model")?;
    let mut runner = Runner::load(path, &Options::new().target("micro"))?;
    let [input] = &runner.signatures()[0].inputs.clone()[..] else {
        return Err("the model must have one input".into());
    };
    let shape: Option<Vec<_>> = input.shape.iter().flatten().copied().collect();
    let shape = shape.ok_or("the input's sizes must be fixed")?;

    let (mut frame, mut answers) = (vec![0; shape.iter().product()], io::stdout().lock());
    while io::stdin().read_exact(&mut frame).is_ok() {
        let values: Vec<_> = frame.iter().map(|byte| byte.cast_signed()).collect();
        let inputs = Arrays::new().with(&input.name, Array::new(&shape, values)?);
        for (_, output) in runner.run(&inputs)?.iter() {
            let bytes = output.to_vec::<i8>()?.into_iter().map(i8::cast_unsigned);
            answers.write_all(&Vec::from_iter(bytes))?;
        }
    }
    Ok(answers.flush()?)
}
