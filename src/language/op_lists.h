// Editing the ops of a stored block. An op keeps its address, by which its position is known.
#pragma once

#include <unordered_map>
#include <vector>

#include "base/function_ref.h"
#include "program/body.h"

namespace sluice::language {

using OpDescs = google::protobuf::RepeatedPtrField<proto::OpDesc>;

// Visits the ops and all that they contain, outer ones first.
void for_each_op(OpDescs& ops, FunctionRef<void(proto::OpDesc&)> visit);

// Null unless it is a go or a call.
std::string* block_run_by(proto::OpDesc& op);

// As "FILE:LINE:COLUMN", for when it is no longer in that source.
std::string origin_of(const proto::OpDesc& op, const Source& source);

// For each op, those that are to go before it.
using Insertions = std::unordered_map<const proto::OpDesc*, OpDescs>;
void insert(OpDescs& ops, Insertions& insertions);

void set_kernel(proto::OpDesc& op, const std::string& kernel, const std::vector<std::string>& args,
                const std::vector<std::string>& out);

}  // namespace sluice::language
