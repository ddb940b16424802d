//! The output of `lldpctl`, in its formats `json0` and `json`.

use serde_json::Value;

/// Names that switches have until someone sets one, and so may share.
const DEFAULT_NAMES: [&str; 4] = ["cumulus", "localhost", "sonic", "switch"];

/// What one of a host's ports hears.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Neighbour {
    pub interface: String,
    /// Its system name or, with none, its chassis id.
    pub name: String,
    pub port: Option<String>,
    /// It says that it neither bridges nor routes, as a server or a NIC's firmware does.
    pub is_station: bool,
}

/// `None` if the text is something else.
pub fn parse(text: &str) -> Option<Vec<Neighbour>> {
    // Warnings may come first.
    let json = &text[text.find('{')?..];
    let root: Value = serde_json::from_str(json).ok()?;
    let interfaces = items(root.get("lldp")?).flat_map(|lldp| named(&lldp["interface"]));
    Some(interfaces.filter_map(neighbour).collect())
}

fn neighbour((interface, entry): (Option<&str>, &Value)) -> Option<Neighbour> {
    let (name, chassis) = named(&entry["chassis"]).next()?;
    let name = name.filter(|name| !name.is_empty() && !DEFAULT_NAMES.contains(name));
    let port = first(&entry["port"]);
    let port_id = text(&port["id"]);
    // A MAC address is no help at the rack, and the description is then mostly the port's name.
    let description = text(&port["descr"]).filter(|_| first(&port["id"])["type"] == "mac");
    let capabilities = Vec::from_iter(items(&chassis["capability"]));
    let forwards =
        |it: &&Value| it["enabled"] == true && (it["type"] == "Bridge" || it["type"] == "Router");
    Some(Neighbour {
        interface: interface?.to_owned(),
        name: name.or_else(|| text(&chassis["id"]))?.to_owned(),
        port: description.or(port_id).map(str::to_owned),
        is_station: !capabilities.is_empty() && !capabilities.iter().any(forwards),
    })
}

/// `json` has a list only where there are several.
fn items(value: &Value) -> impl Iterator<Item = &Value> {
    let all = value
        .as_array()
        .map_or(std::slice::from_ref(value), Vec::as_slice);
    all.iter().filter(|item| !item.is_null())
}

fn first(value: &Value) -> &Value {
    items(value).next().unwrap_or(&Value::Null)
}

fn text(value: &Value) -> Option<&str> {
    value.as_str().or_else(|| first(value)["value"].as_str())
}

/// Interfaces or chassis. `json0` has each one's name in a field, and `json` has it as a key.
fn named(value: &Value) -> impl Iterator<Item = (Option<&str>, &Value)> {
    items(value).flat_map(|item| match item.as_object() {
        Some(by_name) if !by_name.contains_key("id") && !by_name.contains_key("chassis") => {
            Vec::from_iter(
                by_name
                    .iter()
                    .map(|(name, item)| (Some(name.as_str()), item)),
            )
        }
        _ => vec![(text(&item["name"]), item)],
    })
}
