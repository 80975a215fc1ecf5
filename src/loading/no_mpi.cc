// Takes the place of the MPI component in a wheel that carries its libraries.
#include "sluice/error.h"

namespace sluice {

class Communicator;

extern "C" void sluice_mpi_join_world(Communicator& /*world*/) {
  throw InvalidInput(
      "this process was started as one of several ranks, but sluice's wheel has no MPI; run "
      "`tools/setup build mpi` and `pip install .` in a clone of sluice instead");
}

}  // namespace sluice
