// For a host that has initialised MPI itself. It links sluice::mpi.
#pragma once

#include <mpi.h>

#include "sluice/communicator.h"

#pragma GCC visibility push(default)
namespace sluice {

/// The ranks of `communicator`, all of which must call this together. It works on a duplicate, so
/// the host's own messages never meet sluice's, and it never finalises MPI. Destroy the result, and
/// every Executor that has it, before MPI_Finalize.
///
/// A run calls MPI from a thread of its own. So MPI_Init_thread must have granted
/// MPI_THREAD_SERIALIZED, or MPI_THREAD_MULTIPLE if the host or another run calls MPI meanwhile.
/// Throws InvalidInput if MPI is not running or has a lower level, and for MPI_COMM_NULL or an
/// intercommunicator.
Communicator from_mpi(MPI_Comm communicator);

}  // namespace sluice
#pragma GCC visibility pop
