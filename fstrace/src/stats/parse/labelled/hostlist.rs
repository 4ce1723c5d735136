//! Takes a list of hosts as clush and pdsh fold it, such as `oss[01-03,7],mds1`, and gives the names.

use crate::model::Text;

/// The limit for one text, and so for one list.
pub const MOST_HOSTS: usize = 65_536;
const LONGEST_NAME: usize = 255;

/// The hosts in `list`, up to one more than [`MOST_HOSTS`]. `None` if the list is malformed.
pub fn expand(list: &str) -> Option<Vec<Text>> {
    let (mut hosts, mut rest) = (Vec::new(), list);
    // The beginnings of the names that the current item stands for.
    let mut stems = vec![Text::default()];
    loop {
        let (plain, tail) = rest.split_at(rest.find(['[', ',']).unwrap_or(rest.len()));
        if plain.contains([']', '/']) || stems.last()?.len() + plain.len() > LONGEST_NAME {
            return None;
        }
        stems.iter_mut().for_each(|stem| stem.push_str(plain));
        if let Some(tail) = tail.strip_prefix('[') {
            let ranges;
            (ranges, rest) = tail.split_once(']')?;
            let numbers = numbers(ranges)?;
            let names = (stems.iter()).flat_map(|stem| numbers.iter().map(|it| stem.clone() + it));
            stems = names.take(MOST_HOSTS + 1).collect();
            continue;
        }
        if stems.first()?.is_empty() {
            return None;
        }
        hosts.append(&mut stems);
        match tail.strip_prefix(',') {
            Some(tail) if hosts.len() <= MOST_HOSTS => {
                (rest, stems) = (tail, vec![Text::default()])
            }
            _ => return Some(hosts),
        }
    }
}

/// Reads `1-3,07,10-20/2`.
fn numbers(ranges: &str) -> Option<Vec<String>> {
    let mut numbers = Vec::new();
    for range in ranges.split(',') {
        let (range, step) = range.split_once('/').unwrap_or((range, "1"));
        let (first, last) = range.split_once('-').unwrap_or((range, range));
        let step = step.parse().ok().filter(|step| *step > 0)?;
        let width = Some(first.len()).filter(|width| *width <= LONGEST_NAME)?;
        let all = (first.parse::<u64>().ok()?..=last.parse().ok()?).step_by(step);
        let room = MOST_HOSTS + 1 - numbers.len();
        numbers.extend(all.take(room).map(|number| format!("{number:0width$}")));
    }
    Some(numbers)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn ranges_padding_steps_and_dimensions_are_expanded() {
        let hosts = |list| expand(list).map(|hosts| hosts.join(" "));
        assert_eq!(hosts("a[08-10,3],b").unwrap(), "a08 a09 a10 a3 b");
        assert_eq!(
            hosts("r[1-2]n[1-3/2].x").unwrap(),
            "r1n1.x r1n3.x r2n1.x r2n3.x"
        );
        for list in ["a[", "a]", "a[x]", "a[2-1]", "a,", "a[1-2/0]"] {
            assert_eq!(hosts(list), None, "{list}");
        }
        assert_eq!(
            expand("a[0-99999999999][0-9]").unwrap().len(),
            MOST_HOSTS + 1
        );
    }
}
