"""The PyTorch and Gymnasium side of the suite ppo: the algorithm and numbers of programs/ppo.cc.

usage: ppo_torch.py SEED THREADS

It is written for speed: Gymnasium's simulator that steps all carts in NumPy, sampling without
torch.distributions, the critic on whole rollouts only, one backward pass, and one fused Adam.
`seconds` leaves out imports and setting up.
"""

import sys
import time
from collections import deque

import gymnasium
import numpy as np
import torch
from torch import Tensor, nn

SIMULATORS, HORIZON, WIDTH, RATE, EPOCHS, MINIBATCHES = 64, 32, 32, 0.01, 4, 4
DISCOUNT, LAMBDA, CLIP, CLIP_NORM = 0.99, 0.95, 0.2, 0.5
GOAL, MOST_STEPS = 475, 2_000_000


def network(outputs: int) -> nn.Module:
    return nn.Sequential(
        nn.Linear(4, WIDTH),
        nn.Tanh(),
        nn.Linear(WIDTH, WIDTH),
        nn.Tanh(),
        nn.Linear(WIDTH, outputs),
    )


def log_chance(scores: Tensor, actions: Tensor) -> Tensor:
    return scores.log_softmax(-1).gather(-1, actions.unsqueeze(-1)).squeeze(-1)


class Trainer:
    def __init__(self, seed: int) -> None:
        torch.manual_seed(seed)
        self.actor, self.critic = network(2), network(1)
        self.weights = [list(self.actor.parameters()), list(self.critic.parameters())]
        self.adam = torch.optim.Adam(self.weights[0] + self.weights[1], RATE, fused=True)
        self.carts = gymnasium.make_vec(
            "CartPole-v1", SIMULATORS, vectorization_mode="vector_entry_point"
        )
        self.seen = np.zeros((HORIZON + 1, SIMULATORS, 4), np.float32)
        self.seen[-1] = self.carts.reset(seed=seed)[0]
        self.ended = np.zeros((HORIZON + 1, SIMULATORS), bool)
        self.totals = np.zeros(SIMULATORS, np.float32)
        self.recent = deque([0.0] * 100, 100)

    def play(self) -> list[Tensor]:
        """Each step's observation, action, log-probability, advantage and return."""
        seen, ended = self.seen, self.ended
        seen[0], ended[0] = seen[-1], ended[-1]
        observations = torch.from_numpy(seen)
        actions = np.zeros((HORIZON, SIMULATORS), np.int64)
        rewards = np.zeros((HORIZON, SIMULATORS), np.float32)
        terminated = np.zeros((HORIZON, SIMULATORS), bool)
        gumbel = -torch.empty(HORIZON, SIMULATORS, 2).exponential_().log().numpy()
        for t in range(HORIZON):
            actions[t] = (self.actor(observations[t]).numpy() + gumbel[t]).argmax(1)
            seen[t + 1], rewards[t], terminated[t], cut_off, _ = self.carts.step(actions[t])
            done = ended[t + 1] = terminated[t] | cut_off
            self.totals += rewards[t]
            if done.any():
                self.recent.extend(self.totals[done].tolist())
                self.totals[done] = 0

        values = self.critic(observations).squeeze(2).numpy()
        advantages = rewards + DISCOUNT * values[1:] * ~terminated - values[:-1]
        kept = DISCOUNT * LAMBDA * ~ended[1:]
        for t in reversed(range(HORIZON - 1)):
            advantages[t] += kept[t] * advantages[t + 1]
        # Gymnasium spends the step after an episode's end on starting the next.
        real = ~ended[:-1]
        columns = (seen[:-1], actions, advantages, advantages + values[:-1])
        x, chosen, gains, returns = (torch.from_numpy(column[real]) for column in columns)
        gains = (gains - gains.mean()) / (gains.std(correction=0) + 1e-6)
        return [x, chosen, log_chance(self.actor(x), chosen), gains, returns]

    def learn(self, rollout: list[Tensor]) -> None:
        for _ in range(EPOCHS):
            order = torch.randperm(len(rollout[0]))
            parts = (column[order].tensor_split(MINIBATCHES) for column in rollout)
            for x, actions, before, gains, returns in zip(*parts, strict=True):
                ratio = (log_chance(self.actor(x), actions) - before).exp()
                gain = torch.minimum(ratio * gains, ratio.clamp(1 - CLIP, 1 + CLIP) * gains).mean()
                error = nn.functional.mse_loss(self.critic(x).squeeze(1), returns)
                self.adam.zero_grad()
                (error - gain).backward()
                for weights in self.weights:
                    nn.utils.clip_grad_norm_(weights, CLIP_NORM, foreach=True)
                self.adam.step()


def main() -> None:
    torch.set_num_threads(int(sys.argv[2]))
    trainer, steps = Trainer(int(sys.argv[1])), 0
    start = time.perf_counter()
    while True:
        with torch.no_grad():
            rollout = trainer.play()
        steps += len(rollout[0])
        if np.mean(trainer.recent) >= GOAL or steps >= MOST_STEPS:
            break
        trainer.learn(rollout)
    print(f"seconds = {time.perf_counter() - start}")
    print(f"steps = {steps}\nmean_return = {np.mean(trainer.recent)}")


if __name__ == "__main__":
    main()
