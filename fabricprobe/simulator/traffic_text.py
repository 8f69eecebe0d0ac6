"""What the traffic tools would print."""

from fabricprobe.simulator.hardware import Card

RULE = "-" * 87 + "\n"
TITLES = {
    "ib_write_bw": "RDMA_Write BW Test",
    "ib_read_bw": "RDMA_Read BW Test",
    "ib_write_lat": "RDMA_Write Latency Test",
}
RETRY_EXCEEDED = (
    " Completion with error at client\n Failed status 12: wr_id 0 syndrom 0x81\nscnt=128, ccnt=0\n"
)


def banner(tool: str, card: Card) -> str:
    return (
        f"{RULE}                    {TITLES[tool]}\n"
        f" Dual-port       : OFF\t\tDevice         : {card.name}\n"
        f" Mtu             : {card.mtu}[B]\n"
        f" Link type       : {'Ethernet' if card.ethernet else 'IB'}\n{RULE}"
    )


def bandwidth(size: int, seconds: int, gbps: float) -> str:
    messages = gbps * 1e9 / 8 / size
    average = f"{gbps:<7.2f}" if gbps >= 0.1 else f"{gbps:<7.6f}"
    return (
        " #bytes     #iterations    BW peak[Gb/sec]    BW average[Gb/sec]   MsgRate[Mpps]\n"
        f" {size:<7}    {int(messages * seconds):<10}       0.00               {average}\t\t   {messages / 1e6:.6f}\n{RULE}"
    )


def latency(iterations: int, typical: float) -> str:
    figures = "        ".join(
        f"{typical * factor:<7.2f}" for factor in (0.95, 3, 1, 1.02, 0.05, 1.2, 3)
    )
    return (
        " #bytes #iterations    t_min[usec]    t_max[usec]  t_typical[usec]    t_avg[usec]"
        "    t_stdev[usec]   99% percentile[usec]   99.9% percentile[usec] \n"
        f" 2       {iterations}          {figures}\n{RULE}"
    )


def ping(source: str, target: str, answered: bool) -> str:
    heading = f"PING {target} ({target}) from {source} : 56(84) bytes of data.\n"
    summary = f"\n--- {target} ping statistics ---\n"
    if not answered:
        return f"{heading}{summary}3 packets transmitted, 0 received, 100% packet loss, time 2030ms\n\n"
    return (
        f"{heading}64 bytes from {target}: icmp_seq=1 ttl=64 time=0.080 ms\n{summary}"
        "1 packets transmitted, 1 received, 0% packet loss, time 0ms\n"
        "rtt min/avg/max/mdev = 0.080/0.080/0.080/0.000 ms\n"
    )


def rping(count: int) -> str:
    return "".join(
        f"ping data: rdma-ping-{number}: ABCDEFGHIJKLMNOPQRSTUVWXYZ\n" for number in range(count)
    )
