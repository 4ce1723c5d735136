pub struct Sources;
