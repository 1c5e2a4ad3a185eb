"""The serving loop, correct and with two bugs that come long after its graphs were captured."""

import torch
from serving import Server


def serve(change):
    server = Server(layers=2, width=256, blocks=512)
    sums = [sum(server.step()) for _ in range(100)]
    change(server)
    sums += [sum(server.step()) for _ in range(20)]
    sums.append(server.ask_reader())
    assert sums[-1] == server.tokens.sum().item()
    server.stop()
    return sums


def block_id_past_the_cache(bug):
    def assign(server):
        server.table[1] = server.blocks + 7 if bug else server.blocks - 1

    return serve(assign)


def graph_holds_replaced_buffer(bug):
    def restart_requests(server):
        if bug:
            server.lengths = torch.ones_like(server.lengths)
        else:
            server.lengths.fill_(1)

    return serve(restart_requests)
