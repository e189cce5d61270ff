//! A scrape of `/metrics`.

pub struct Metrics(pub String);

impl Metrics {
    /// The sum of the series of `name` that have all these labels.
    pub fn sum(&self, name: &str, labels: &[(&str, &str)]) -> f64 {
        self.0
            .lines()
            .filter_map(|line| line.rsplit_once(' '))
            .filter(|(series, _)| series.split('{').next() == Some(name))
            .filter(|(series, _)| labels.iter().all(|(key, value)| series.contains(&format!("{key}=\"{value}\""))))
            .map(|(_, value)| value.parse::<f64>().unwrap())
            .sum()
    }
}
