//! The `tamis` command, built inside this package so that Cargo tells the tests where it is.

fn main() -> std::process::ExitCode {
    tamis::main()
}
