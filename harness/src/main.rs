fn main() -> std::process::ExitCode {
    kubematrix::tools::intercept::main().unwrap_or_else(kubematrix::cli::main)
}
