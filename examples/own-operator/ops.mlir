// Defines ScaledSwish: x * sigmoid(beta * x) * scale, where scale has a number for each channel.
module attributes {litesmith.ops = 1} {
  func.func @ScaledSwish(%x: tensor<*xf32>, %scale: tensor<?xf32>,
                         %beta: tensor<f32> {litesmith.attribute = "beta"}) -> tensor<*xf32>
      attributes {litesmith.defaults = {beta = 1.0},
                  litesmith.custom = "ScaledSwish", litesmith.quantized = [i8]} {
    %0 = tfl.mul(%x, %beta) : (tensor<*xf32>, tensor<f32>) -> tensor<*xf32>
    %1 = tfl.logistic %0 : tensor<*xf32>
    %2 = tfl.mul %x, %1 : tensor<*xf32>
    %3 = tfl.mul(%2, %scale) : (tensor<*xf32>, tensor<?xf32>) -> tensor<*xf32>
    return %3 : tensor<*xf32>
  }
}
