fn main() -> std::process::ExitCode {
    fstrace::run()
}
