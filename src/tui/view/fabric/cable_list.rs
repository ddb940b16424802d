//! The cables that the pair at the cursor may use, with their ports.

use std::cmp::Reverse;
use std::collections::HashSet;

use itertools::Itertools;
use ratatui::buffer::Buffer;
use ratatui::layout::Rect;
use ratatui::style::Stylize;
use ratatui::text::{Line, Text};
use ratatui::widgets::Widget;

use super::diagram;
use crate::model::RailId;
use crate::model::cabling::AnyCable;
use crate::model::grade::{GradedFabric, Health, SwitchLink};
use crate::text::{counted, printable};
use crate::tui::context::ViewContext;
use crate::tui::text_fit::cut_end;

/// The bad ones first, then the two hosts' own, then the rest.
pub fn draw(
    context: &ViewContext,
    rail: RailId,
    fabric: &GradedFabric,
    paths: &HashSet<SwitchLink>,
    area: Rect,
    buffer: &mut Buffer,
) {
    let (cluster, cabling) = (context.cluster, context.cluster.cabling());
    let pair = context
        .state
        .cursor()
        .filter(|_| rail.index() < cluster.rails().len());
    let hosts = pair.into_iter().flat_map(|pair| pair.hosts()).dedup();
    let own = hosts.flat_map(|host| cluster.rail_cables(rail, host));
    let between = cabling.cables.iter().filter_map(|cable| {
        let link = paths.get(&[cable.lower(), cable.upper()])?;
        let health = Some(fabric.links[link]).filter(|&health| health >= Health::Suspect);
        Some((health, AnyCable::Switch(cable)))
    });
    let cables = own
        .map(|cable| (None, AnyCable::Host(cable)))
        .chain(between);
    let cables = cables.sorted_by_key(|&(health, _)| Reverse(health));
    let aside = counted(cables.len(), "cable");
    let inner = context.panel("The pair's paths", &aside, area, buffer);
    let line = |(health, cable): (Option<Health>, AnyCable)| {
        let rate = cable.rate().map(|rate| format!(", {rate}"));
        let text = format!("{}{}", cable.describe(cabling), rate.unwrap_or_default());
        let text = cut_end(&printable(&text), inner.width.saturating_sub(2).into());
        match health {
            Some(health) => Line::from(format!("{} {text}", diagram::symbol(health)))
                .fg(context.theme.health_color(health)),
            None => Line::from(format!("  {text}")),
        }
    };
    Text::from_iter(cables.take(inner.height.into()).map(line)).render(inner, buffer);
}
