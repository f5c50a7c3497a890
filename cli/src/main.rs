fn main() -> std::process::ExitCode {
    tamis::main()
}
