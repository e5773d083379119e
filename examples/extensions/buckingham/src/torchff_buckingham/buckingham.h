// Buckingham's potential for one pair. Dual numbers find its derivatives.
template <class N>
TORCHFF_INLINE N energy(N r, N A, N B, N C) {
  return A * exp(-B * r) - C / pow(r, 6);
}
