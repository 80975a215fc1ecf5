// A host that initialises MPI itself, and prints a program's result "total" on rank 0.
#include <sluice/executor.h>
#include <sluice/mpi.h>

#include <iostream>

int main(int argc, char** argv) try {
  int granted = 0;
  MPI_Init_thread(&argc, &argv, MPI_THREAD_SERIALIZED, &granted);
  {
    const sluice::Communicator ranks = sluice::from_mpi(MPI_COMM_WORLD);
    const sluice::Results results =
        sluice::Executor({.communicator = ranks}).run(sluice::Program::load(argv[1]));
    if (ranks.rank() == 0) std::cout << to_string(results["total"]) << '\n';
  }
  MPI_Finalize();
} catch (const std::exception& error) {
  std::cerr << error.what() << '\n';
  return 1;
}
