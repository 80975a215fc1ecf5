// Trains a network with one hidden layer to tell the points inside a circle from those outside. One
// block draws the batches while another learns.
//
//     sluice run programs/small_network.sl --feed steps=3000

func main(steps INT64 = 2000, rate FLOAT32 = 0.5) (accuracy FLOAT32) {
  batches = make(channel<FLOAT32[-1, 2], INT64[-1]>, 4)
  go draw {
    for i = range steps {
      points, labels = examples(64, i)
      batches <- (points, labels)
    }
    close(batches)
  }
  w1, b1 = random_normal(1, shape: [2, 16]), FLOAT32[16]{0}
  w2 = random_normal(2, shape: [16, 2], scale: 0.1)
  for x, y = range <-batches counting step {
    loss = softmax_cross_entropy_loss(scores(x, w1, b1, w2), y)
    dw1, db1, dw2 = gradients(loss, w1, b1, w2)
    w1, b1, w2 = w1 - rate * dw1, b1 - rate * db1, w2 - rate * dw2
    if step % 500 == 0 { print("step", step, "loss", loss) }
  }
  x, y = examples(2000, -1)
  accuracy = reduce_mean(FLOAT32(arg_max(scores(x, w1, b1, w2), axis: 1, keepdims: 0) == y))
}

// The same key gives the same points.
func examples(count, key INT64) (FLOAT32[-1, 2], INT64[-1]) {
  points = random_uniform(count, key, shape: [-1, 2], low: -1)
  return points, INT64(reduce_sum(points * points, axes: 1) < 0.6)
}

func scores(x FLOAT32[-1, 2], w1 FLOAT32[2, 16], b1 FLOAT32[16], w2 FLOAT32[16, 2]) FLOAT32[-1, 2] {
  return tanh(x @ w1 + b1) @ w2
}
