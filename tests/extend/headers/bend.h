// An angle's or a torsion's.
template <class N>
TORCHFF_INLINE N energy(const N& x, const N& k, const N& x0, const N& scale) {
  return scale * k * square(x - x0);
}
