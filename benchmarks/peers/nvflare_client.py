"""A site of the NVFlare job, run inside its client's process."""

import nvflare.client as flare
from work import train

if __name__ == "__main__":
    flare.init()
    node = int(flare.get_site_name().removeprefix("site-")) - 1
    while flare.is_running() and (model := flare.receive()):
        weights, rows = train(node, model.current_round, model.params)
        flare.send(flare.FLModel(params=weights, meta={"NUM_STEPS_CURRENT_ROUND": rows}))
