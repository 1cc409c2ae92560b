//! The `litesmith` command.

use std::process::ExitCode;

fn main() -> ExitCode {
    litesmith_cli::main(std::env::args_os().skip(1)).into()
}
