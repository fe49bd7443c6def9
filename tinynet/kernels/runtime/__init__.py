"""Running programs: the runner, its threads, their memory, and a look inside."""
