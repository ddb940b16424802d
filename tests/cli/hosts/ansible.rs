//! The connection variables of Ansible inventories: honoured, or named.

use std::fs;

use super::{fabtop, hosts_in, run};

#[test]
fn only_the_chosen_hosts_are_checked() {
    let yaml = |host: &str| format!("cpu:\n  hosts: n1\ngates:\n  hosts:\n    {host}\n");
    let ini = |rest: &str| format!("[cpu]\nn1\n[gates]\n{rest}\n");
    for (inventory, fault) in [
        (
            yaml("g1: {ansible_host: gate+seq1}"),
            "line 5: ansible_host",
        ),
        (yaml("g1: {ansible_port: [22, 23]}"), "line 5: ansible_port"),
        (yaml("gate+seq1:"), "line 5: `gate+seq1`"),
        (ini("g1 ansible_host=gate+seq1"), "line 4: ansible_host"),
        (
            ini("g1\n[gates:vars]\nansible_user=a b"),
            "line 6: ansible_user",
        ),
        (ini("-oProxyCommand"), "line 4: `-oProxyCommand`"),
    ] {
        for choice in [["-g", "cpu"], ["-w", "n1"], ["-x", "@gates"]] {
            let result = hosts_in(&inventory, &choice);
            assert_eq!(
                (&*result.names(), &*result.stderr),
                ("n1", ""),
                "{inventory}"
            );
        }
        hosts_in(&inventory, &[]).assert_refused(fault);
        hosts_in(&inventory, &["-g", "gates"]).assert_refused(fault);
    }
}

#[test]
fn a_connection_variable_that_is_not_honoured_is_named_with_its_chosen_hosts() {
    let inventory = "n[1:2] ansible_ssh_common_args='-J gate' ansible_ssh_pass=secret\n\
        n3 ansible_connection=winrm ansible_ssh_keyfile=k ansible_private_key_file=gone\n\
        n4 ansible_connection=ssh ansible_ssh_pipelining=true ansible_python_interpreter=py\n";
    let notes = hosts_in(inventory, &[]).stderr;
    for note in [
        "`ansible_ssh_common_args` is ignored for n[1-2]; set that in your SSH config",
        "`ansible_ssh_pass` is ignored for n[1-2]; use --ask-pass",
        "`ansible_connection=winrm` is ignored for n3",
        "`ansible_ssh_keyfile` is ignored for n3",
        "cannot read the key file `gone` for n3",
    ] {
        assert!(notes.contains(note), "no {note:?} in {notes}");
    }
    assert!(!notes.contains("secret"), "{notes}");
    assert_eq!(hosts_in(inventory, &["-w", "n4"]).stderr, "");
}

#[test]
fn the_wrapped_values_of_ansible_inventory_are_read() {
    let listing = r#"{"all": {"hosts": ["n1"]}, "_meta": {"hostvars": {"n1": {
        "ansible_host": {"__ansible_unsafe": "192.0.2.1"},
        "ansible_user": {"__ansible_vault": "$ANSIBLE_VAULT;1.1"}}}}}"#;
    let result = hosts_in(listing, &[]);
    assert_eq!(result.names(), "n1");
    assert!(
        result.stderr.contains("ignored in ansible_user for n1"),
        "{}",
        result.stderr
    );
}

#[test]
fn variables_in_directories_beside_the_inventory_are_pointed_out() {
    let directory = tempfile::tempdir().unwrap();
    fs::create_dir(directory.path().join("group_vars")).unwrap();
    fs::write(directory.path().join("hosts"), "[cpu]\nn1\n").unwrap();
    let notes = run(fabtop(&["hosts", "--hostfile", "hosts"]).current_dir(&directory)).stderr;
    assert!(notes.contains("group_vars/ is not read"), "{notes}");
}

#[test]
fn several_local_hosts_are_said_to_have_no_network_between_them() {
    let notes = hosts_in("n[1:2] ansible_connection=local\nn3\n", &[]).stderr;
    assert!(
        notes.contains("n[1-2] have `ansible_connection=local`"),
        "{notes}"
    );
}
