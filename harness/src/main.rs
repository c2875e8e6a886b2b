fn main() -> std::process::ExitCode {
    kubematrix::cli::main()
}
