"""What `check` and `graph` show of a plan."""

from pathlib import Path

import numpy as np
from rich.filesize import decimal

import autodiff as ad
from trainer.cli.results import print_table
from trainer.plan import Plan

MOST_COLUMNS = 60


def print_plan(plan: Plan) -> None:
    config, dataset, cluster = plan.config, plan.dataset, plan.config.cluster
    # Of a wide table, the columns that the user should look at come first.
    columns = dataset.columns
    if len(columns) > MOST_COLUMNS:
        columns = sorted(
            columns, key=lambda each: not (each.type == "target" or each.left_out or each.gives_target_away)
        )
    rows = [
        (
            column.name,
            column.type,
            f"{max(column.missing, 0.001):.1%}" if column.missing else "",
            "" if column.distinct is None else f"{column.distinct:,}{'' if column.distinct_is_exact else '+'}",
            "gives the target away" if column.gives_target_away else column.left_out or "",
        )
        for column in columns[:MOST_COLUMNS]
    ]
    print_table([("column", "type", "missing", "distinct", ""), *rows])
    print(f"and {len(columns) - len(rows):,} more\n" if len(columns) > len(rows) else "")

    parts = {"train": dataset.train, "validation": dataset.validation, "test": dataset.test}
    servers = "a server shard in each" if cluster.servers == "colocated" else f"{cluster.servers} server shards apart"
    placement = f"{cluster.workers} {config.training.mode} workers, {servers}, on {cluster.address or 'a private Ray'}"
    print_table(
        [
            ("task", dataset.encoder.schema.task),
            ("rows", ", ".join(f"{len(each):,} {name}" for name, each in parts.items() if each is not None)),
            ("model", f"{config.model.type}, {sum(each.size for each in plan.parameters):,} parameters"),
            ("optimizer", f"{config.optimizer.type}, lr {config.optimizer.lr:g}, {config.optimizer.schedule} schedule"),
            ("training", f"up to {plan.total_steps:,} steps of {config.training.batch_size:,} rows"),
            ("memory", f"about {decimal(plan.memory_bytes)} for parameters, gradients and optimizer state"),
            ("placement", placement if cluster.needs_ray else "1 worker, in this process"),
        ]
    )


def draw_loss(plan: Plan, path: Path) -> None:
    graph = plan.model.train_loss
    example = [np.zeros(node.shape, node.dtype) for node in graph.inputs]
    params, sample, key = graph.arguments.unflatten(example)

    def loss(params: dict[str, np.ndarray], row: object, key: object) -> object:
        return graph([params[name] for name in plan.model.names], row, key)

    named = dict(zip(plan.model.names, params, strict=True))
    ad.simplify(ad.trace(ad.value_and_grad(loss), named, sample, key)).draw(path)
