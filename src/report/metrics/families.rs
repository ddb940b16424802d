//! Every metric, without its prefix `fabtop_`. Dashboards depend on these names.

use super::exposition::Family;

macro_rules! families {
    ($($constant:ident $name:literal $help:literal)*) => {
        $(pub const $constant: Family = Family($name, $help);)*
        #[cfg(test)]
        pub const ALL: &[Family] = &[$($constant),*];
    };
}

families! {
    BUILD "build_info" "The release of fabtop; always 1."
    START "start_time_seconds" "When this run began, in Unix time."
    TRAFFIC "probe_traffic_bytes_total" "What the probes have put on the network."

    HOST "host_info" "The host's rack and kernel; always 1."
    HOST_UP "host_up" "Whether an agent runs on the host."
    HOST_BUSY "host_busy"
        "Whether the host runs a job or may do so, and so gets no bandwidth probes."
    POWER "host_power_watts" "What the host draws, within the scope of its sensor."
    POWER_PARTIAL "host_power_partial"
        "Whether the host's power reading is partial or unreliable."
    IDLE_POWER "host_idle_power_watts" "What the host draws while it is idle."
    GPU_POWER "gpu_power_watts" "What a GPU draws."
    IDLE_HOSTS_POWER "idle_hosts_power_watts" "What the idle hosts of one scope draw together."
    RACK_POWER "rack_power_watts" "What a rack's hosts of one scope draw together."
    WASTED_POWER "wasted_power_watts" "The excess of all active findings on idle power."
    WASTED_ENERGY "wasted_yearly_kwh" "That excess over a year."
    WASTED_COST "wasted_yearly_cost" "What that costs, in the currency of --price-per-kwh."

    PORT_UP "port_up" "Whether the port has a link."
    PORT_SPEED "port_speed_bytes_per_second" "The line rate that the port reports."
    PORT_LOAD "port_traffic_bytes_per_second"
        "All traffic through the port in the last second, RDMA included."
    PORT_FLAPS "port_flaps_total" "How often the link was lost and came back during this run."
    PORT_EVENTS "port_events_total"
        "How much an error or congestion counter has risen during this run."

    ROUND_TRIP "port_round_trip_seconds"
        "The median, over the port's peers, of their latest median round trips."
    LOSS "port_loss_ratio" "The mean, over the port's peers, of the share of probe packets lost."
    BURST_RATE "port_burst_rate_bytes_per_second"
        "The median, over the port's peers, of their latest burst rates."
    PEERS "port_peers" "The peers that the port has probed, by the state of the pair."

    RAIL "rail_info" "A probed rail and its transport; always 1."
    RAIL_ROUND_TRIP "rail_round_trip_seconds" "The round trip of a healthy pair."
    RAIL_BURST_RATE "rail_burst_rate_bytes_per_second"
        "The burst rate of a healthy pair of the commonest speed."

    COMPLETE "verdict_complete" "Whether all that was asked for has been tested."
    INCOMPLETE "verdict_incomplete" "A reason why the verdict is not complete; always 1."
    FINDINGS "findings" "The findings that are active."
    FINDING_ACTIVE "finding_active"
        "1 while a finding names this culprit, and 0 once it has cleared."
    FINDING_COUNT "finding_occurrences_total" "How often a finding has named this culprit."
    EXCESS_POWER "finding_excess_watts" "How much more a host draws at idle than its peers."
}
