// The whole API, but for sluice/mpi.h, which needs MPI's header. Including only the headers that a
// file uses compiles faster.
#pragma once

// Start with these four, which are enough to write a program and run it.
#include "sluice/builder.h"   // Builder: channels, select, go, loops.
#include "sluice/executor.h"  // Executor: runs a program with feeds, and returns its results.
#include "sluice/ops.h"       // Tensor ops on the builder's variables.
#include "sluice/tensor.h"    // Tensor: the values that are fed and returned.

// To train a model.
#include "sluice/autodiff.h"  // Gradients.
#include "sluice/file_ops.h"  // Files and images, read by the program.
#include "sluice/nn.h"        // Module, and the common layers and losses.
#include "sluice/optim.h"     // Optimizers and learning-rate schedules.
#include "sluice/stream.h"    // Data pipelines.

// More layers and losses, and lists for recurrent models.
#include "sluice/lists.h"
#include "sluice/nn/attention.h"
#include "sluice/nn/functional.h"
#include "sluice/nn/layers.h"
#include "sluice/nn/losses.h"
#include "sluice/nn/recurrent.h"

// To run a trained model, or serve it.
#include "sluice/batcher.h"
#include "sluice/fluid.h"
#include "sluice/onnx.h"

// To train on several blocks or machines.
#include "sluice/communicator.h"
#include "sluice/distributed.h"
#include "sluice/parallel.h"
#include "sluice/parameter_server.h"
#include "sluice/sparse_accessor.h"

// To exchange data with the host, and to call its code.
#include "sluice/block.h"         // C++ functions as blocks.
#include "sluice/channel.h"       // Channels between the host's threads and a run.
#include "sluice/dlpack.h"        // Other libraries' tensors.
#include "sluice/feeds.h"         // Feeds and fetches as on the command line.
#include "sluice/kernels.h"       // C++ functions as kernels.
#include "sluice/tensor_files.h"  // Files, read by the host.

// To debug.
#include "sluice/explore.h"
#include "sluice/inspect.h"
#include "sluice/stats.h"
#include "sluice/version.h"

// The types that the headers above are written in, and that they include for you.
#include "sluice/attribute.h"
#include "sluice/error.h"
#include "sluice/float16.h"
#include "sluice/function.h"
#include "sluice/kernels/context.h"
#include "sluice/kernels/descriptor.h"
#include "sluice/kernels/gradient.h"
#include "sluice/program.h"
#include "sluice/type.h"
#include "sluice/value.h"
#include "sluice/var.h"
