#pragma once

#include "io/output.h"
#include "sluice/tensor_files.h"

namespace sluice::csv {

// A scalar or vector is one column, and a matrix several, named NAME.0, NAME.1 and so on. Text is
// always quoted. Throws Error for unequal numbers of rows.
void write_table(OutputFile& output, const NamedTensors& columns, char separator, bool header);

// Appends one row of `column`, with the separator after each cell. A scalar is repeated in every
// row.
void append_cells(std::string& out, const Tensor& column, int64_t row, char separator);

}  // namespace sluice::csv
