"""Tune PPO with Optuna: trials run side by side, and those that fall behind are stopped early."""

import optuna

import pg_agents as pg

ENV, STAGES, STEPS_PER_STAGE = "pg_agents/Pendulum-v1", 5, 4096


def objective(trial, make_agent=pg.PPO):
    agent = make_agent(
        "MlpPolicy",
        ENV,
        learning_rate=trial.suggest_float("learning_rate", 1e-5, 1e-2, log=True),
        gamma=1 - trial.suggest_float("one_minus_gamma", 0.003, 0.3, log=True),
        n_steps=trial.suggest_categorical("n_steps", [256, 1024, 4096]),
        seed=trial.number,
    )
    for stage in range(STAGES):
        agent.learn(STEPS_PER_STAGE, reset_num_timesteps=False)
        score = pg.evaluate(agent, ENV, n_episodes=10, deterministic=True, seed=0).mean
        trial.report(score, stage)
        if trial.should_prune():
            raise optuna.TrialPruned
    return score


if __name__ == "__main__":
    optuna.logging.set_verbosity(optuna.logging.WARNING)
    study = optuna.create_study(direction="maximize", pruner=optuna.pruners.MedianPruner())
    # Threads are enough, since the compiled loop lets go of the interpreter's lock.
    study.optimize(objective, n_trials=20, n_jobs=2, catch=pg.DivergenceError)

    pruned = study.get_trials(states=[optuna.trial.TrialState.PRUNED])
    print(f"{len(pruned)} of {len(study.trials)} trials were stopped early.")
    print(f"The best scored {study.best_value:.0f}, with {study.best_params}")
