#pragma once

#include "kernels/kernel.h"
#include "sluice/gradient.h"
