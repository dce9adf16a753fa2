fn main() -> std::process::ExitCode {
    rackboot::cli::run()
}
