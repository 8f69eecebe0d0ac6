"""What mlxlink and ethtool -m would print."""

from fabricprobe.model.steps import Step
from fabricprobe.simulator.fabric import Answer, Reply, Switch, World
from fabricprobe.simulator.json_text import dumps
from fabricprobe.simulator.sockets import Module, Socket

NO_HISTOGRAM = (
    "Providing FEC histogram cause the following exception:\n"
    "FEC Histogram is valid with active link operation only\n"
)
THRESHOLDS = {
    "bias_ma": "Laser bias current",
    "tx_dbm": "Laser output power",
    "temperature_c": "Module temperature",
    "voltage_v": "Module voltage",
    "rx_dbm": "Laser rx power",
}


def mlxlink(world: World, step: Step) -> Reply:
    target = step.argv[step.argv.index("-d") + 1]
    if not world.scenario.root:
        return _unopened(target, "Permission denied")
    if not target.startswith("lid-"):
        card = world.card(step.host, target)
        return _report(card.socket, card.ethernet) if card else _unopened(target, "No such device")
    lid, device, _ = target.removeprefix("lid-").split(",")
    card = world.card(step.host, device)
    plane = world.plane_of(card) if card and card.up else None
    switch = plane.by_lid.get(int(lid)) if plane and world.manageable else None
    if not (isinstance(switch, Switch) and switch.answers):
        return _unopened(target, "No such file or directory")
    label = step.argv[step.argv.index("-p") + 1]
    socket = switch.sockets.get(_port_behind(label, len(switch.sockets)))
    return _report(socket, False) if socket else Reply(1, "", "-E- Invalid port number!\n")


def _unopened(target: str, why: str) -> Reply:
    return Reply(1, "", f'-E- Failed to open device: "{target}", {why}\n')


def _port_behind(label: str, ports: int) -> int:
    """A switch is taken for the model that has as many ports, and reads labels as that one does."""
    number, *rest = map(int, label.split("/"))
    if ports // 2 * 2 in (64, 128, 144):
        number = 2 * number - 2 + (rest.pop(0) if rest else 1)
    if ports // 2 * 2 in (80, 128):
        return 2 * number - 1 if not rest else 2 * number if rest == [2] else 0
    return 0 if rest else number


def _report(socket: Socket, ethernet: bool) -> Reply:
    opcode, advice = "0", "No issue was observed"
    if not socket.up:
        opcode, advice = (
            ("2", "Negotiation failure") if socket.module else ("1024", "Cable is unplugged")
        )
    sections: dict[str, object] = {
        "Module Info": _module_info(socket),
        "Operational Info": {
            "State": "Active" if socket.up else "Polling",
            "Width": f"{socket.width}x" if socket.up else "N/A",
        },
        "Physical Counters and BER Info": _errors(socket, ethernet),
        "Troubleshooting Info": {"Recommendation": advice, "Status Opcode": opcode},
    }
    if socket.up:
        sections["Histogram of FEC Errors"] = {
            f"Bin {size}": {"values": [f"[{size}]", str(count)]}
            for size, count in enumerate(socket.fec_histogram)
        }
    status = {"code": int(not socket.up), "message": "success" if socket.up else NO_HISTOGRAM}
    return Reply(int(not socket.up), dumps({"result": {"output": sections}, "status": status}))


def _module_info(socket: Socket) -> dict[str, str]:
    if not (module := socket.module):
        return {"Cable Type": "N/A", "Identifier": "N/A"}
    lines = {
        "Cable Type": "Optical Module (separated)" if module.optical else "Passive copper cable",
        "Identifier": "OSFP",
        "Vendor Part Number": _part(module),
        "Vendor Serial Number": module.serial,
    }
    if limits := module.limits:
        for line, name, lanes in (
            ("Bias Current [mA]", "bias_ma", socket.bias_ma),
            ("Rx Power Current [dBm]", "rx_dbm", socket.rx_dbm),
            ("Tx Power Current [dBm]", "tx_dbm", socket.tx_dbm),
        ):
            in_use = ",".join(
                [f"{lane:.3f}" for lane in lanes[: socket.width if socket.up else None]]
            )
            lines[line] = f"{in_use} [{limits[name].low_alarm}..{limits[name].high_alarm}]"
        cold, *_, hot = limits["temperature_c"]
        least, *_, most = (round(1000 * volts) for volts in limits["voltage_v"])
        lines["Temperature [C]"] = f"{int(module.temperature_c)} [{cold}..{hot}]"
        lines["Voltage [mV]"] = f"{1000 * module.voltage_v:.1f} [{least}..{most}]"
    return lines


def _errors(socket: Socket, ethernet: bool) -> dict[str, str]:
    lines = {
        "Effective Physical BER": _ber(socket.effective_ber),
        "Effective Physical Errors": str(socket.counters.fec_uncorrectable),
        "Link Down Counter": str(socket.counters.flaps),
        "Raw Physical BER": _ber(socket.raw_ber),
    }
    if not ethernet:
        lines["Symbol BER"] = _ber(socket.symbol_ber)
        lines["Symbol Errors"] = str(socket.counters.symbol_errors)
    return lines if socket.up else dict.fromkeys(lines, "N/A")


def _ber(rate: float) -> str:
    return f"{rate:.0E}".replace("E-0", "E-") if rate else "15E-255"


def _part(module: Module) -> str:
    return "SIM-OSFP-DR4" if module.optical else "SIM-OSFP-DAC"


def ethtool(world: World, step: Step) -> Reply | None:
    if step.on_switch or step.argv[:2] != ("ethtool", "-m"):
        return None
    card = world.card(step.host, step.argv[2])
    if not world.scenario.root:
        return Reply(1, "", "netlink error: Operation not permitted\n")
    return module_dump(card.socket) if card else Reply(1, "", "netlink error: No such device\n")


def module_dump(socket: Socket) -> Reply:
    """`ethtool -m` for a CMIS module, on a host or on a switch that runs Linux."""
    if not (module := socket.module):
        return Reply(1, "", "netlink error: Input/output error\n")
    lines = {
        "Identifier": "0x19 (OSFP 8X Pluggable Transceiver)",
        "Connector": "0x0c (MPO Parallel Optic)"
        if module.optical
        else "0x23 (No separable connector)",
        "Transmitter technology": "0x04 (1310 nm DFB)"
        if module.optical
        else "0x0a (Copper cable, unequalized)",
        "Vendor PN": _part(module),
        "Vendor SN": module.serial,
    }
    if module.optical:
        lines["Module temperature"] = _figure("temperature_c", module.temperature_c)
        lines["Module voltage"] = _figure("voltage_v", module.voltage_v)
        for line, name, lanes in (
            ("Laser tx bias current", "bias_ma", socket.bias_ma),
            ("Transmit avg optical power", "tx_dbm", socket.tx_dbm),
            ("Rcvr signal avg optical power", "rx_dbm", socket.rx_dbm),
        ):
            lines |= {f"{line} (Channel {n})": _figure(name, x) for n, x in enumerate(lanes, 1)}
        for name, line in THRESHOLDS.items():
            limits = module.limits[name]._asdict()
            for level in ("high_alarm", "low_alarm", "high_warning", "low_warning"):
                lines[f"{line} {level.replace('_', ' ')} threshold"] = _figure(name, limits[level])
    return Reply(0, "".join([f"\t{name:<41} : {value}\n" for name, value in lines.items()]))


def _figure(name: str, value: float) -> str:
    if name == "temperature_c":
        return f"{value:.2f} degrees C / {value * 1.8 + 32:.2f} degrees F"
    if name.endswith("dbm"):
        return f"{10 ** (value / 10):.4f} mW / {value:.2f} dBm"
    return f"{value:.3f} mA" if name == "bias_ma" else f"{value:.4f} V"


ANSWERS: dict[str, Answer] = {"mlxlink": mlxlink, "ethtool": ethtool}
