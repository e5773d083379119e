// Smooth at r = 0, and with a parameter from each source. A negative scale makes it lopsided.
template <class N>
TORCHFF_INLINE N energy(N r, N A, N w12, N w21, N qq, N sigma, N epsilon, N z1, N z2, N scale) {
  return scale * (A + qq + w12 * z1 + w21 * select(scale < 0, z1, z2)) / (sigma + epsilon * r * r);
}
