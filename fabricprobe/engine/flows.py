"""Turns a flow into a server's and a client's command, and their outputs into an outcome."""

from fabricprobe.inventory.profile import Profile
from fabricprobe.model.steps import Listen, Output, Step
from fabricprobe.model.traffic import BANDWIDTH_TOOLS, Flow
from fabricprobe.probes import perftest, ping, rping
from fabricprobe.probes.text import Unreadable
from fabricprobe.rules import traffic
from fabricprobe.rules.traffic import Outcome


def client_step(flow: Flow, profile: Profile) -> Step:
    """Its `server`, if it has one, must be run with it."""
    tool, client, server = flow
    settings, deadlines = profile.traffic, profile.deadlines
    if tool == "ping":
        argv = ping.command(client.address, server.address, deadlines.reply_s)
        return Step(client.node, tool, argv, deadlines.command_s)
    if tool == "rping":
        listen = Listen(settings.first_port, rping.READY_TEXT)
        waits = deadlines.command_s + deadlines.reply_s
        serves = Step(server.node, tool, rping.server(server.address), waits, listen=listen)
        argv = rping.client(client.address, server.address)
        return Step(client.node, tool, argv, deadlines.reply_s, server=serves)
    if tool == "ib_read_bw":  # the client asks, and the data comes from the server
        client, server = server, client
    timeout_s = deadlines.command_s
    if tool in BANDWIDTH_TOOLS:
        timeout_s += settings.seconds
        options = perftest.bandwidth_options(
            settings.seconds, settings.message_bytes, settings.queue_pairs, settings.queue_depth
        )
    else:
        options = perftest.latency_options(settings.latency_iterations)
    argv = perftest.command(tool, server, settings.ack_timeout, *options)
    serves = Step(server.node, tool, argv, 2 * timeout_s, server.cpus, Listen(settings.first_port))
    address = "127.0.0.1" if flow.loopback else server.host_address
    argv = perftest.command(tool, client, settings.ack_timeout, *options, address)
    return Step(client.node, tool, argv, timeout_s, client.cpus, server=serves)


def outcome(client: Output, server: Output | None) -> Outcome:
    tool = client.step.tool
    for output in filter(None, (server, client)):
        if output.ending == "lost":
            return Outcome(error=f"{output.step.host} was lost: {output.stderr}")
    # Neither tool has a deadline of its own, and some drivers retry lost packets for ever.
    if client.ending == "timeout" and (tool == "rping" or perftest.stalled(client.stdout)):
        return Outcome(failure=f"no answer in {client.step.timeout_s:g} s")
    if client.ending != "exited":
        return Outcome(error=client.problem or f"{tool} was stopped")
    text = f"{client.stdout}\n{client.stderr}"
    try:
        if tool == "ping":
            return traffic.of_ping(ping.parse(text))
        if tool == "rping":
            found = traffic.of_rping(rping.parse(text), rping.COUNT)
        else:
            found = traffic.of_perftest(perftest.parse(text))
    except Unreadable as error:
        return Outcome(error=client.problem or f"cannot read the output of {tool}: {error}")
    if found.error and server and server.ending == "exited" and server.problem:
        return Outcome(error=f"{found.error}; its server said: {server.problem}")
    return found
