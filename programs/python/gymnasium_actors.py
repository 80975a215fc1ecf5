"""Python threads step Gymnasium environments, and a sluice program learns from them by PPO.

It suits environments with a vector to observe and discrete actions. The learner hears the actors in
a fixed order, so a seed always gives the same run.
"""

import argparse
import threading
from typing import Any

import gymnasium as gym
import numpy as np
import sluice
from sluice import Builder, Channel, Var, float32, nn

ACTORS, EACH, HORIZON = 2, 8, 64  # Threads, environments of each, and steps between updates.
DISCOUNT, LAMBDA, CLIP = 0.99, 0.95, 0.2


def act(name: str, seed: int, actions: Channel, outcomes: Channel) -> None:
    """Answers each batch of actions with what came of them, until the learner has ended."""
    try:
        envs = [gym.make(name) for _ in range(EACH)]
        firsts = [env.reset(seed=seed * EACH + i)[0] for i, env in enumerate(envs)]
        outcomes.send(*sluice.collate([(x, x, np.float32(0), False, False) for x in firsts]))
        for batch in actions:
            rows = []
            for env, action in zip(envs, batch, strict=True):
                after, reward, terminated, truncated, _ = env.step(action)
                ended = terminated or truncated
                seen = env.reset()[0] if ended else after
                rows.append((seen, after, np.float32(float(reward)), terminated, ended))
            outcomes.send(*sluice.collate(rows))
    except sluice.Cancelled:
        pass  # For example after Ctrl-C, which the main thread reports.
    finally:
        outcomes.close()  # So that an actor's failure does not leave the learner waiting.


def learner(b: Builder, ends: list[tuple[Var, Var]], inputs: int, choices: int) -> None:
    """Emits the program, which has the other end of each actor's two channels."""
    goal, most_steps = b.param("goal", float32), b.param("most_steps", sluice.int64)
    policy, critic = nn.Mlp(b, [inputs, 64, 64, choices]), nn.Mlp(b, [inputs, 64, 64, 1])
    adams = [sluice.optim.Adam(network, 0.002, clip_norm=0.5) for network in (policy, critic)]

    def hear() -> list[Var]:
        messages = [b.recv(outcomes) for _, outcomes in ends]
        return [sluice.concat(parts) for parts in zip(*messages, strict=True)]

    def log_chance(x: Var, actions: Var) -> Var:
        return -sluice.cross_entropy(policy(x), actions, reduction="none")

    seen, steps = b.var(hear()[0]), b.var(0)
    totals, recent = b.var(0, float32[ACTORS * EACH]), b.var(np.zeros(0, "f"), float32[-1])
    with b.while_loop(lambda: steps < most_steps):
        kinds = [seen.type, sluice.int64[ACTORS * EACH], totals.type, totals.type]
        rollout = [b.var(sluice.empty_list(b, kind)) for kind in kinds]
        with b.repeat(HORIZON):
            chosen = sluice.random_categorical(policy(seen))
            for i, (actions, _) in enumerate(ends):
                b.send(actions, chosen[i * EACH : (i + 1) * EACH])
            following, after, rewards, terminated, ended = hear()
            ahead = DISCOUNT * sluice.where(terminated, 0, critic(after)[:, 0])
            error = rewards + ahead - critic(seen)[:, 0]
            row = seen, chosen, error, sluice.where(ended, 0.0, DISCOUNT * LAMBDA)
            for column, value in zip(rollout, row, strict=True):
                column.assign(sluice.list_append(column, value))
            totals += rewards
            recent.assign(sluice.concat([recent, totals[ended]])[-100:])
            totals.assign(sluice.where(ended, 0, totals))
            seen.assign(following)
        steps += HORIZON * ACTORS * EACH
        b.print("steps and mean return", steps, sluice.reduce_mean(recent))
        with b.if_((sluice.size(recent) == 100) & (sluice.reduce_mean(recent) >= goal)):
            b.break_loop()

        # An advantage is the critic's errors, added up backwards within the episode.
        errors, kept = b.var(sluice.stack_list(rollout[2])), sluice.stack_list(rollout[3])
        with b.repeat(HORIZON - 1) as turn:
            t = HORIZON - 2 - turn
            errors[t] += kept[t] * errors[t + 1]
        x, taken = sluice.concat_list(rollout[0]), sluice.concat_list(rollout[1])
        gains = sluice.reshape(errors, [-1])
        columns = x, taken, log_chance(x, taken), gains, gains + critic(x)[:, 0]
        minibatches = sluice.batches(*columns, size=256, shuffle=True)
        with b.repeat(4), b.for_each(minibatches) as (x, taken, before, gains, returns):
            ratio = sluice.exp(log_chance(x, taken) - before)
            gains = gains - sluice.reduce_mean(gains)
            clipped = sluice.clip(ratio, 1 - CLIP, 1 + CLIP)
            adams[0].minimize(-sluice.reduce_mean(sluice.minimum(ratio * gains, clipped * gains)))
            adams[1].minimize(sluice.mean_squared_error(critic(x)[:, 0], returns))
    for actions, _ in ends:
        b.close(actions)
    b.result("steps", steps)
    b.result("mean_return", sluice.reduce_mean(recent))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("environment", nargs="?", default="CartPole-v1")
    parser.add_argument("--goal", type=float, help="for the mean return of 100 episodes")
    parser.add_argument("--most-steps", type=int, default=500_000)
    parser.add_argument("--seed", type=int, default=0)
    options = parser.parse_args()
    env: Any = gym.make(options.environment)
    inputs, choices = env.observation_space.shape[0], int(env.action_space.n)
    goal = env.spec.reward_threshold if options.goal is None else options.goal

    views, flags = float32[EACH, inputs], sluice.bool[EACH]
    outcome = views, views, float32[EACH], flags, flags
    pairs = [(Channel(sluice.int64[EACH], capacity=1), Channel(*outcome)) for _ in range(ACTORS)]
    b, ends, feeds = Builder(), [], {"goal": goal, "most_steps": options.most_steps}
    for i, (actions, outcomes) in enumerate(pairs):
        ends.append((b.param(f"actions{i}", actions.type), b.param(f"outcomes{i}", outcomes.type)))
        feeds |= {f"actions{i}": actions, f"outcomes{i}": outcomes}
    learner(b, ends, inputs, choices)

    with sluice.Executor().start(b.build(), feeds, seed=options.seed) as run:
        for seed, pair in enumerate(pairs, options.seed * ACTORS):
            threading.Thread(target=act, args=(options.environment, seed, *pair)).start()
        results = run.wait()
    print(f"steps = {results['steps']}\nmean_return = {results['mean_return']:.1f}")


if __name__ == "__main__":
    main()
