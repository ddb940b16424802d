//! Each kind of host file.

use std::fs;

use super::{data, hosts, hosts_in};

const SAMPLES: [(&str, &str); 7] = [
    ("hosts.yaml", "n01,n02,n04,gpu1,gpu2,ops@login1:2222"),
    ("more/gpus.txt", "gpu1,gpu2"),
    ("openmpi.txt", "n1,n2,n3"),
    ("mpich.txt", "n1,n2,n3:2222,2001:db8::4"),
    ("inventory.ini", "login1,n01,n02,n03,gpu-a,gpu-b,big1,big3"),
    ("inventory.yaml", "login1,n01,n02,n03,gpu-a,gpu-b,big1,big3"),
    ("inventory.json", "n01,n02,gpu-a"),
];

#[test]
fn each_format_is_detected_by_content_however_it_was_saved() {
    for (name, expected) in SAMPLES {
        let text = fs::read_to_string(data("files").join(name)).unwrap();
        let windows = format!("\u{feff}{}", text.replace('\n', "\r\n"));
        let savings: [Vec<u8>; 7] = [
            text.clone().into(),
            text.trim_end().into(),
            text.replace('\n', "\r").into(),
            text.replace('\n', "  \n\n").into(),
            windows.clone().into(),
            windows.encode_utf16().flat_map(u16::to_le_bytes).collect(),
            windows.encode_utf16().flat_map(u16::to_be_bytes).collect(),
        ];
        for (index, saved) in savings.iter().enumerate() {
            assert_eq!(
                hosts_in(saved, &[]).names(),
                expected,
                "{name}, saving {index}"
            );
        }
    }
}

#[test]
fn files_from_other_editors_read_like_the_clean_ones() {
    let mut seen = 0;
    for (name, expected) in SAMPLES {
        for file in fs::read_dir(data("files/resaved")).unwrap() {
            let path = file.unwrap().path().into_os_string().into_string().unwrap();
            if path.ends_with(name) {
                assert_eq!(hosts(&["--hostfile", &path]).names(), expected, "{path}");
                seen += 1;
            }
        }
    }
    assert_eq!(seen, fs::read_dir(data("files/resaved")).unwrap().count());
}

#[test]
fn the_example_is_a_valid_file_also_with_its_optional_keys() {
    let example = include_str!("../../../hosts.example.yaml");
    let expected = "gpu[1-8],login1,node[01-12,14-32]";
    assert_eq!(hosts_in(example, &["--fold"]).names(), expected);
    let is_key = |line: &&str| line.starts_with('#') && !line.starts_with("# ") && line.len() > 1;
    let optional: Vec<_> = example
        .lines()
        .filter(is_key)
        .map(|line| &line[1..])
        .collect();
    assert!(optional.len() > 5);
    assert_eq!(
        hosts_in(format!("{example}{}", optional.join("\n")), &["--fold"]).names(),
        expected
    );
}

#[test]
fn an_include_starts_at_the_including_file() {
    let result = hosts(&["--hostfile", "../files/plain.txt"]);
    assert_eq!(result.names(), "n01,n02,n03,n04,login1,gpu1,gpu2");
}

#[test]
fn a_list_says_how_it_took_the_number_after_a_name() {
    let notes = hosts(&["--hostfile", "mpich.txt"]).stderr;
    assert!(
        notes.contains("n[1-2] is taken as a process count"),
        "{notes}"
    );
    assert!(
        notes.contains("after n3 is taken as an SSH port"),
        "{notes}"
    );
}

#[test]
fn flags_choose_among_racks_and_groups() {
    let chosen = |file, args: &[&str]| hosts(&[&["--hostfile", file], args].concat()).names();
    assert_eq!(chosen("hosts.yaml", &["-g", "r2"]), "gpu1,gpu2");
    assert_eq!(
        chosen("hosts.yaml", &["-w", "@r[1-2]!n01", "-x", "gpu1"]),
        "n02,n04,gpu2"
    );
    for inventory in ["inventory.ini", "inventory.yaml"] {
        assert_eq!(
            chosen(inventory, &["-g", "compute"]),
            "n01,n02,n03,gpu-a,gpu-b,big1,big3"
        );
        assert_eq!(
            chosen(inventory, &["-g", "gpu,ungrouped"]),
            "gpu-a,gpu-b,big1,big3,login1"
        );
        assert_eq!(chosen(inventory, &["-w", "@all!@compute"]), "login1");
    }
}

#[test]
fn yaml_does_not_turn_names_into_numbers() {
    let file =
        "hosts:\n- {names: a, rack: 1.10}\n- {names: b, rack: 1.1}\n- {names: 1e3, rack: 07}\n";
    assert_eq!(hosts_in(file, &["-g", "1.10", "-g", "07"]).names(), "a,1e3");
}

#[test]
fn anchors_and_merge_keys_work() {
    let file = "hosts:\n- &first {names: a, rack: r1}\n- {<<: *first, names: b}\n- c\n";
    assert_eq!(hosts_in(file, &["-g", "r1"]).names(), "a,b");
}

#[test]
fn a_template_is_ignored_with_a_note() {
    let result = hosts_in("n1 ansible_user='{{ admin }}'\n", &[]);
    assert_eq!(result.names(), "n1");
    assert!(
        result.stderr.contains("ignored in ansible_user"),
        "{}",
        result.stderr
    );
}

#[test]
fn a_hosts_yaml_can_build_on_an_inventory() {
    let inventory = data("files/inventory.ini");
    let file = format!(
        "hostfile: {}\nhosts: {{names: '@gpu,new1', rack: r9}}\n",
        inventory.display()
    );
    assert_eq!(
        hosts_in(&file, &["--fold"]).names(),
        "big[1,3],gpu-a,gpu-b,login1,n[01-03],new1"
    );
    assert_eq!(hosts_in(&file, &["-w", "@r9!@compute"]).names(), "new1");
}
